//! One worker's instance of the module, and the order in which Envoy calls it.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use wasmtime::{Instance, Store, Val};

use super::Root;
use super::abi::Status;
use super::module::LINKED;
use super::plugin::Plugin;
use super::shared::Shared;
use super::stream::{Request, Response, Stage, Stream};

/// What Envoy does only once the callback that asked for it has returned.
pub enum Deferred {
    Resume(u32),
    Reply(u32, Response),
}

pub struct VmState {
    index: usize,
    shared: Rc<RefCell<Shared>>,
    pub rng: fastrand::Rng,
    pub plugins: BTreeMap<u32, Plugin>,
    /// Streams stay after they end, for tests to look at.
    pub streams: BTreeMap<u32, Stream>,
    last_context: u32,
    pub effective_context: u32,
    pub deferred: VecDeque<Deferred>,
    pub stops_iteration: bool,
    pub host_calls: Vec<String>,
    pub callbacks: Vec<&'static str>,
    /// The most actions that were ever deferred at once. Envoy's stack grows with each.
    pub deepest_batch: usize,
}

impl VmState {
    pub fn shared(&self) -> RefMut<'_, Shared> {
        self.shared.borrow_mut()
    }

    pub fn has_context(&self, context: u32) -> bool {
        let stream = self.streams.get(&context);
        self.plugins.contains_key(&context) || stream.is_some_and(|stream| !stream.has_ended())
    }

    pub fn stream(&mut self) -> Result<&mut Stream, Status> {
        let stream = self.streams.get_mut(&self.effective_context);
        stream.ok_or(Status::NotFound)
    }

    pub fn root(&self) -> Root {
        let stream = self.streams.get(&self.effective_context);
        Root {
            vm: self.index,
            context: stream.map_or(self.effective_context, |stream| stream.root),
        }
    }

    pub fn plugin(&mut self) -> &mut Plugin {
        self.plugins.get_mut(&self.root().context).unwrap()
    }

    pub fn property(&mut self, path: &str) -> Option<Vec<u8>> {
        let of_stream = self.stream().ok().and_then(|stream| stream.property(path));
        of_stream.or_else(|| self.plugin().properties.get(path).cloned())
    }

    fn new_context(&mut self) -> u32 {
        self.last_context += 1;
        self.last_context
    }
}

pub struct Vm {
    store: Store<VmState>,
    instance: Instance,
    /// After a trap, Envoy makes no more callbacks.
    pub is_dead: bool,
}

impl Vm {
    pub fn start(index: usize, shared: Rc<RefCell<Shared>>) -> Self {
        let state = VmState {
            index,
            shared,
            rng: fastrand::Rng::with_seed(index as u64),
            plugins: BTreeMap::new(),
            streams: BTreeMap::new(),
            last_context: 0,
            effective_context: 0,
            deferred: VecDeque::new(),
            stops_iteration: false,
            host_calls: Vec::new(),
            callbacks: Vec::new(),
            deepest_batch: 0,
        };
        let mut store = Store::new(LINKED.module().engine(), state);
        let instance = LINKED.instantiate(&mut store).unwrap();
        let mut vm = Self {
            store,
            instance,
            is_dead: false,
        };
        vm.enter("_initialize", &[]);
        vm
    }

    pub fn state(&self) -> &VmState {
        self.store.data()
    }

    pub fn state_mut(&mut self) -> &mut VmState {
        self.store.data_mut()
    }

    /// The new root context, unless the module rejects the configuration.
    pub fn configure(&mut self, plugin: Plugin) -> Option<u32> {
        let size = plugin.configuration.len() as u32;
        let root = self.state_mut().new_context();
        self.state_mut().plugins.insert(root, plugin);
        self.callback("proxy_on_context_create", &[root, 0]);
        self.callback("proxy_on_vm_start", &[root, 0]);
        if self.callback("proxy_on_configure", &[root, size]) == 0 {
            self.retire(root);
            return None;
        }
        Some(root)
    }

    pub fn retire(&mut self, root: u32) {
        self.destroy(root);
        self.state_mut().plugins.remove(&root);
    }

    pub fn tick(&mut self, root: u32) {
        self.callback("proxy_on_tick", &[root]);
        let now = self.state().shared().elapsed;
        self.state_mut()
            .plugins
            .get_mut(&root)
            .unwrap()
            .restart_timer(now);
    }

    pub fn wake(&mut self, root: u32, queue: u32) {
        if self.state().has_context(root) {
            self.callback("proxy_on_queue_ready", &[root, queue]);
        }
    }

    /// Opens a stream whose headers have not reached the filter yet.
    pub fn open(&mut self, root: u32, request: Request) -> u32 {
        let context = self.state_mut().new_context();
        let stream = Stream::new(root, request);
        self.state_mut().streams.insert(context, stream);
        self.callback("proxy_on_context_create", &[context, root]);
        context
    }

    pub fn decode(&mut self, context: u32) {
        let request = &self.stream(context).request;
        let (headers, body) = (request.headers.len() as u32, request.body.len() as u32);
        let has_ended = u32::from(body == 0);
        let action = self.enter("proxy_on_request_headers", &[context, headers, has_ended]);
        if action == 0 && !self.state().stops_iteration {
            self.state_mut()
                .deferred
                .push_front(Deferred::Resume(context));
        }
        self.run_deferred();
    }

    pub fn begin_response(&mut self, context: u32, response: Response) {
        let headers = response.headers.len() as u32;
        let has_ended = u32::from(response.body.is_empty() && response.trailers.is_empty());
        self.stream(context).response = Some(response);
        let action = self.callback("proxy_on_response_headers", &[context, headers, has_ended]);
        assert_eq!(action, 0, "the filter paused a response");
    }

    pub fn respond(&mut self, context: u32, response: Response) {
        let (body, trailers) = (response.body.len() as u32, response.trailers.len() as u32);
        let status = response.status;
        self.begin_response(context, response);
        if body > 0 {
            self.callback(
                "proxy_on_response_body",
                &[context, body, u32::from(trailers == 0)],
            );
        }
        if trailers > 0 {
            self.callback("proxy_on_response_trailers", &[context, trailers]);
        }
        self.end(context, Stage::Answered(status));
    }

    pub fn end(&mut self, context: u32, stage: Stage) {
        assert!(!self.stream(context).has_ended(), "a stream ended twice");
        self.callback("proxy_on_log", &[context]);
        self.destroy(context);
        self.stream(context).stage = stage;
    }

    pub fn stream(&mut self, context: u32) -> &mut Stream {
        self.state_mut().streams.get_mut(&context).unwrap()
    }

    fn destroy(&mut self, context: u32) {
        self.callback("proxy_on_done", &[context]);
        self.callback("proxy_on_delete", &[context]);
    }

    fn resume(&mut self, context: u32) {
        let stream = self.stream(context);
        assert_eq!(stream.stage, Stage::Paused, "resumed, though not paused");
        stream.request_is_in_reach = false;
        let body = stream.request.body.len() as u32;
        let is_held = body > 0 && self.enter("proxy_on_request_body", &[context, body, 1]) != 0;
        if !is_held && !self.state().stops_iteration {
            self.stream(context).stage = Stage::AtService;
        }
    }

    fn callback(&mut self, name: &'static str, arguments: &[u32]) -> u32 {
        let result = self.enter(name, arguments);
        self.run_deferred();
        result
    }

    /// As in Envoy, an action's own callbacks run the rest of the actions, recursively.
    fn run_deferred(&mut self) {
        loop {
            let state = self.state_mut();
            state.stops_iteration = false;
            state.deepest_batch = state.deepest_batch.max(state.deferred.len());
            match state.deferred.pop_front() {
                Some(Deferred::Resume(context)) => self.resume(context),
                Some(Deferred::Reply(context, response)) => self.respond(context, response),
                None => return,
            }
        }
    }

    /// Calls an export, if there is one. A trap fails the test.
    fn enter(&mut self, name: &'static str, arguments: &[u32]) -> u32 {
        let function = self.instance.get_func(&mut self.store, name);
        let Some(function) = function.filter(|_| !self.is_dead) else {
            return 0;
        };
        let state = self.state_mut();
        state.effective_context = arguments.first().copied().unwrap_or_default();
        state.callbacks.push(name);

        let arguments: Vec<_> = arguments
            .iter()
            .map(|&word| Val::I32(word as i32))
            .collect();
        let mut results = vec![Val::I32(0); function.ty(&self.store).results().len()];
        if let Err(trap) = function.call(&mut self.store, &arguments, &mut results) {
            let log = &self.state().shared().log;
            panic!("{name} trapped: {trap:?}\nthe log ends: {:?}", log.last());
        }
        results
            .first()
            .map_or(0, |result| result.unwrap_i32() as u32)
    }
}
