//! How values cross between the module and the host.

use wasmtime::{Caller, Memory, Val};

use super::vm::VmState;

/// A host call that did not succeed.
#[derive(Clone, Copy, Debug)]
pub enum Status {
    NotFound = 1,
    BadArgument = 2,
    ParseFailure = 4,
    Empty = 7,
    CasMismatch = 8,
}

pub type Headers = Vec<(Vec<u8>, Vec<u8>)>;

/// One host call in progress. Each method consumes the next of its arguments.
pub struct HostCall<'a> {
    caller: Caller<'a, VmState>,
    arguments: std::slice::Iter<'a, Val>,
    memory: Memory,
}

impl<'a> HostCall<'a> {
    pub fn new(mut caller: Caller<'a, VmState>, arguments: &'a [Val]) -> Self {
        let memory = caller.get_export("memory").unwrap().into_memory().unwrap();
        Self {
            caller,
            arguments: arguments.iter(),
            memory,
        }
    }

    pub fn vm(&mut self) -> &mut VmState {
        self.caller.data_mut()
    }

    pub fn number(&mut self) -> u32 {
        self.arguments.next().unwrap().unwrap_i32() as u32
    }

    pub fn wide_number(&mut self) -> i64 {
        self.arguments.next().unwrap().unwrap_i64()
    }

    /// An address and a length.
    pub fn bytes(&mut self) -> Vec<u8> {
        let (address, length) = (self.number() as usize, self.number() as usize);
        self.memory.data(&self.caller)[address..address + length].to_vec()
    }

    pub fn text(&mut self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    pub fn write(&mut self, address: u32, bytes: &[u8]) {
        let address = address as usize;
        self.memory.write(&mut self.caller, address, bytes).unwrap();
    }

    pub fn return_number(&mut self, number: u32) {
        let address = self.number();
        self.write(address, &number.to_le_bytes());
    }

    pub fn return_wide_number(&mut self, number: u64) {
        let address = self.number();
        self.write(address, &number.to_le_bytes());
    }

    /// As in Envoy, no bytes come back as a null pointer.
    pub fn return_bytes(&mut self, bytes: &[u8]) {
        let length = bytes.len() as u32;
        let address = if length == 0 {
            0
        } else {
            self.allocate(length)
        };
        self.write(address, bytes);
        self.return_number(address);
        self.return_number(length);
    }

    fn allocate(&mut self, length: u32) -> u32 {
        let export = ["malloc", "proxy_on_memory_allocate"]
            .into_iter()
            .find_map(|name| self.caller.get_export(name)?.into_func())
            .expect("the module exports no allocator");
        let allocate = export.typed::<u32, u32>(&self.caller).unwrap();
        allocate.call(&mut self.caller, length).unwrap()
    }
}

/// A count, each pair's two lengths, then each name and value with a NUL after it.
pub fn encode_headers(headers: &Headers) -> Vec<u8> {
    let texts = || headers.iter().flat_map(|(name, value)| [name, value]);
    let mut encoded = (headers.len() as u32).to_le_bytes().to_vec();
    encoded.extend(texts().flat_map(|text| (text.len() as u32).to_le_bytes()));
    for text in texts() {
        encoded.extend_from_slice(text);
        encoded.push(0);
    }
    encoded
}

pub fn decode_headers(encoded: &[u8]) -> Headers {
    let word = |index: usize| u32::from_le_bytes(encoded.as_chunks().0[index]) as usize;
    let count = if encoded.is_empty() { 0 } else { word(0) };
    let mut next = 4 + 8 * count;
    let mut take = |length: usize| {
        let text = encoded[next..next + length].to_vec();
        next += length + 1;
        text
    };
    (0..count)
        .map(|pair| (take(word(2 * pair + 1)), take(word(2 * pair + 2))))
        .collect()
}
