//! Waking a worker, through a shared queue for each mailbox.

use hashbrown::HashMap;
use proxy_wasm::hostcalls;

use crate::Topic;
use crate::store::Namespace;

pub struct Wakes {
    namespace: Namespace,
    /// A queue keeps its id when its mailbox changes hands.
    queues: HashMap<u32, u32>,
}

impl Wakes {
    pub fn new(namespace: Namespace) -> Self {
        Self {
            namespace,
            queues: HashMap::new(),
        }
    }

    /// A queue wakes only the root that registered it last.
    pub fn listen(&mut self, mailbox: u32) {
        if let Ok(queue) = hostcalls::register_shared_queue(&self.name(mailbox)) {
            self.queues.insert(mailbox, queue);
        }
    }

    /// A wake that cannot be sent is made up for by the worker's next tick.
    pub fn send(&mut self, mailbox: u32, topic: Topic) {
        if let Some((queue, message)) = self.queue(mailbox).zip(serde_json::to_vec(&topic).ok()) {
            let _ = hostcalls::enqueue_shared_queue(queue, Some(&message));
        }
    }

    /// Envoy calls back once for each message.
    pub fn receive(queue: u32) -> Topic {
        let message = hostcalls::dequeue_shared_queue(queue).ok().flatten();
        serde_json::from_slice(&message.unwrap_or_default()).unwrap_or(Topic::Outbox)
    }

    fn queue(&mut self, mailbox: u32) -> Option<u32> {
        if let Some(&queue) = self.queues.get(&mailbox) {
            return Some(queue);
        }
        // An empty VM id means the caller's own.
        let queue = hostcalls::resolve_shared_queue("", &self.name(mailbox)).ok()??;
        self.queues.insert(mailbox, queue);
        Some(queue)
    }

    fn name(&self, mailbox: u32) -> String {
        self.namespace.key("wake.1", mailbox)
    }
}
