//! An Envoy process in miniature: several VMs, real shared state and a virtual clock.

mod abi;
mod imports;
mod module;
mod plugin;
mod shared;
mod stream;
mod vm;

pub use module::LINKED;
pub use plugin::Plugin;
pub use stream::{Request, Response, Stage, Stream};

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use shared::Shared;
use vm::{Vm, VmState};

/// Far more than any test needs. A filter that reaches it is waking itself for ever.
const MAX_WAKES_IN_A_ROW: usize = 10_000;

/// One filter on one worker.
#[derive(Clone, Copy)]
pub struct Root {
    vm: usize,
    context: u32,
}

#[derive(Clone, Copy)]
pub struct StreamId {
    vm: usize,
    context: u32,
}

pub struct Proxy {
    shared: Rc<RefCell<Shared>>,
    vms: Vec<Vm>,
}

impl Proxy {
    pub fn new(workers: usize) -> Self {
        let shared = Rc::default();
        let vms = (0..workers).map(|index| Vm::start(index, Rc::clone(&shared)));
        Self {
            vms: vms.collect(),
            shared,
        }
    }

    /// A proxy with one filter, and that filter on each worker.
    pub fn with_policy<const WORKERS: usize>(
        policy: &serde_json::Value,
    ) -> (Self, [Root; WORKERS]) {
        let mut proxy = Self::new(WORKERS);
        let roots = proxy.load(&Plugin::json(policy));
        (proxy, roots)
    }

    /// Adds a filter to the first `WORKERS` workers.
    pub fn load<const WORKERS: usize>(&mut self, plugin: &Plugin) -> [Root; WORKERS] {
        std::array::from_fn(|vm| {
            let root = self.configure(vm, plugin);
            root.unwrap_or_else(|| panic!("rejected: {:?}", self.shared().log))
        })
    }

    /// `None` if the module rejects the configuration.
    pub fn configure(&mut self, vm: usize, plugin: &Plugin) -> Option<Root> {
        let context = self.vms[vm].configure(plugin.clone())?;
        Some(Root { vm, context })
    }

    /// Ends a root, as Envoy does once a replaced listener has drained.
    pub fn retire(&mut self, root: Root) {
        self.vms[root.vm].retire(root.context);
    }

    pub fn kill_vm(&mut self, root: Root) {
        self.vms[root.vm].is_dead = true;
    }

    /// Opens a stream that has not reached the filter.
    pub fn open(&mut self, root: Root, request: Request) -> StreamId {
        let context = self.vms[root.vm].open(root.context, request);
        StreamId {
            vm: root.vm,
            context,
        }
    }

    pub fn send(&mut self, root: Root, request: Request) -> StreamId {
        let id = self.open(root, request);
        self.on_worker(id, Vm::decode);
        id
    }

    pub fn send_many(&mut self, root: Root, request: &Request, count: usize) -> Vec<StreamId> {
        (0..count)
            .map(|_| self.send(root, request.clone()))
            .collect()
    }

    /// Sends a request, and answers it with 200 if it reaches the service.
    pub fn exchange(&mut self, root: Root, request: Request) -> &Stream {
        let id = self.send(root, request);
        if self.stage(id) == Stage::AtService {
            self.serve(id);
        }
        self.stream(id)
    }

    pub fn serve(&mut self, id: StreamId) {
        assert_eq!(self.stage(id), Stage::AtService);
        self.respond(id, Response::new(200, Vec::new(), "ok".into()));
    }

    /// A whole response, from the service, Envoy or another filter.
    pub fn respond(&mut self, id: StreamId, response: Response) {
        self.on_worker(id, |vm, context| vm.respond(context, response));
    }

    pub fn begin_response(&mut self, id: StreamId, response: Response) {
        self.on_worker(id, |vm, context| vm.begin_response(context, response));
    }

    /// Ends a stream as a reset does, from either side.
    pub fn drop_stream(&mut self, id: StreamId) {
        self.on_worker(id, |vm, context| vm.end(context, Stage::Dropped));
    }

    /// Moves the clock, with every tick and wake that falls due.
    pub fn advance(&mut self, span: Duration) {
        let end = self.shared().elapsed + span;
        while let Some((due, root)) = self.next_tick().filter(|(due, _)| *due <= end) {
            self.shared().elapsed = due;
            self.vms[root.vm].tick(root.context);
            self.deliver_wakes();
        }
        self.shared().elapsed = end;
    }

    pub fn stream(&self, id: StreamId) -> &Stream {
        &self.vms[id.vm].state().streams[&id.context]
    }

    pub fn stage(&self, id: StreamId) -> Stage {
        self.stream(id).stage
    }

    pub fn count(&self, ids: &[StreamId], stage: Stage) -> usize {
        ids.iter().filter(|&&id| self.stage(id) == stage).count()
    }

    /// The sum of the stats whose names have all of `parts`, once the workers have reported.
    pub fn stat(&mut self, parts: &[&str]) -> Option<u64> {
        self.advance(Duration::from_secs(1));
        self.shared().metrics.sum(parts)
    }

    pub fn shared(&self) -> RefMut<'_, Shared> {
        self.shared.borrow_mut()
    }

    pub fn worker(&mut self, root: Root) -> &mut VmState {
        self.vms[root.vm].state_mut()
    }

    fn on_worker(&mut self, id: StreamId, event: impl FnOnce(&mut Vm, u32)) {
        event(&mut self.vms[id.vm], id.context);
        self.deliver_wakes();
    }

    fn deliver_wakes(&mut self) {
        for _ in 0..MAX_WAKES_IN_A_ROW {
            let Some((root, queue)) = self.shared().queues.wakes.pop_front() else {
                return;
            };
            self.vms[root.vm].wake(root.context, queue);
        }
        panic!("the workers never stop waking each other");
    }

    fn next_tick(&self) -> Option<(Duration, Root)> {
        let timers = self.vms.iter().enumerate().flat_map(|(vm, worker)| {
            let plugins = worker.state().plugins.iter();
            plugins.filter_map(move |(&context, plugin)| {
                Some((plugin.next_tick?, Root { vm, context }))
            })
        });
        timers.min_by_key(|(due, _)| *due)
    }
}
