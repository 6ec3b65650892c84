//! The host calls, with the statuses that Envoy returns.

use std::time::Duration;

use super::abi::{Headers, HostCall, Status, decode_headers, encode_headers};
use super::stream::Response;
use super::vm::{Deferred, VmState};

type Outcome = Result<(), Status>;
pub type HostFunction = fn(&mut HostCall) -> Outcome;

const WALL_CLOCK_START: Duration = Duration::from_secs(1_800_000_000);
const MONOTONIC_CLOCK_START: Duration = Duration::from_secs(86_400);

/// `None` for a function that this host lacks.
pub fn find(module: &str, name: &str) -> Option<HostFunction> {
    match module {
        "env" => proxy_function(name.strip_prefix("proxy_")?),
        "wasi_snapshot_preview1" => wasi_function(name),
        _ => None,
    }
}

fn proxy_function(name: &str) -> Option<HostFunction> {
    Some(match name {
        "log" => log,
        "get_current_time_nanoseconds" => |call| return_time(call, WALL_CLOCK_START),
        "set_tick_period_milliseconds" => set_tick_period,
        "set_effective_context" => set_effective_context,
        "get_buffer_bytes" => get_buffer,
        "get_header_map_pairs" => get_headers,
        "get_header_map_value" => get_header,
        "add_header_map_value" => add_header,
        "replace_header_map_value" => replace_header,
        "remove_header_map_value" => remove_header,
        "get_property" => get_property,
        "set_property" => set_property,
        "continue_stream" => continue_stream,
        "send_local_response" => send_local_response,
        "get_shared_data" => get_shared_data,
        "set_shared_data" => set_shared_data,
        "register_shared_queue" => register_queue,
        "resolve_shared_queue" => resolve_queue,
        "enqueue_shared_queue" => enqueue,
        "dequeue_shared_queue" => dequeue,
        "define_metric" => define_metric,
        "record_metric" => record_metric,
        // This host has no cluster to call, so a call fails at once and has no status to read.
        "http_call" => |_| Err(Status::BadArgument),
        "grpc_call" => |_| Err(Status::ParseFailure),
        "get_status" => |_| Err(Status::NotFound),
        "call_foreign_function"
        | "close_stream"
        | "done"
        | "grpc_cancel"
        | "grpc_close"
        | "grpc_send"
        | "grpc_stream"
        | "set_buffer_bytes"
        | "set_header_map_pairs" => {
            |_| panic!("the SDK links this host call, but the filter has no use for it")
        }
        _ => return None,
    })
}

fn wasi_function(name: &str) -> Option<HostFunction> {
    Some(match name {
        "clock_time_get" => clock_time_get,
        "random_get" => random_get,
        "environ_sizes_get" => empty_environment_sizes,
        "environ_get" => |_| Ok(()),
        _ => return None,
    })
}

fn log(call: &mut HostCall) -> Outcome {
    let (_level, line) = (call.number(), call.text());
    call.vm().shared().log.push(line);
    Ok(())
}

fn clock_time_get(call: &mut HostCall) -> Outcome {
    let (clock, _precision) = (call.number(), call.wide_number());
    return_time(
        call,
        [WALL_CLOCK_START, MONOTONIC_CLOCK_START][clock as usize],
    )
}

fn return_time(call: &mut HostCall, start: Duration) -> Outcome {
    let time = start + call.vm().shared().elapsed;
    call.return_wide_number(time.as_nanos() as u64);
    Ok(())
}

fn random_get(call: &mut HostCall) -> Outcome {
    let (address, length) = (call.number(), call.number());
    let mut bytes = vec![0; length as usize];
    call.vm().rng.fill(&mut bytes);
    call.write(address, &bytes);
    Ok(())
}

fn empty_environment_sizes(call: &mut HostCall) -> Outcome {
    call.return_number(0);
    call.return_number(0);
    Ok(())
}

fn set_tick_period(call: &mut HostCall) -> Outcome {
    let period = Duration::from_millis(call.number().into());
    let now = call.vm().shared().elapsed;
    call.vm().plugin().set_tick_period(now, period);
    Ok(())
}

fn set_effective_context(call: &mut HostCall) -> Outcome {
    let context = call.number();
    let vm = call.vm();
    if !vm.has_context(context) {
        return Err(Status::BadArgument);
    }
    vm.effective_context = context;
    Ok(())
}

fn get_buffer(call: &mut HostCall) -> Outcome {
    let (kind, start, most) = (call.number(), call.number(), call.number());
    let buffer = match kind {
        0 => call.vm().stream()?.request.body.clone(),
        7 => call.vm().plugin().configuration.clone(),
        _ => return Err(Status::NotFound),
    };
    let rest = buffer.get(start as usize..).unwrap_or_default();
    call.return_bytes(&rest[..rest.len().min(most as usize)]);
    Ok(())
}

fn header_map(vm: &mut VmState, kind: u32) -> Result<&mut Headers, Status> {
    let stream = vm.stream().map_err(|_| Status::BadArgument)?;
    stream.header_map(kind).ok_or(Status::BadArgument)
}

/// A map that is out of reach reads as an empty one.
fn get_headers(call: &mut HostCall) -> Outcome {
    let kind = call.number();
    let encoded = encode_headers(header_map(call.vm(), kind).unwrap_or(&mut Vec::new()));
    call.return_bytes(&encoded);
    Ok(())
}

fn get_header(call: &mut HostCall) -> Outcome {
    let (kind, name) = (call.number(), call.bytes());
    let headers = header_map(call.vm(), kind)?;
    let header = headers
        .iter()
        .find(|(other, _)| other.eq_ignore_ascii_case(&name));
    let (_, value) = header.cloned().ok_or(Status::NotFound)?;
    call.return_bytes(&value);
    Ok(())
}

fn add_header(call: &mut HostCall) -> Outcome {
    let (kind, name, value) = (call.number(), call.bytes(), call.bytes());
    header_map(call.vm(), kind)?.push((name.to_ascii_lowercase(), value));
    Ok(())
}

fn replace_header(call: &mut HostCall) -> Outcome {
    let (kind, name, value) = (call.number(), call.bytes(), call.bytes());
    without_header(call.vm(), kind, &name)?.push((name.to_ascii_lowercase(), value));
    Ok(())
}

fn remove_header(call: &mut HostCall) -> Outcome {
    let (kind, name) = (call.number(), call.bytes());
    without_header(call.vm(), kind, &name).map(drop)
}

fn without_header<'a>(
    vm: &'a mut VmState,
    kind: u32,
    name: &[u8],
) -> Result<&'a mut Headers, Status> {
    let headers = header_map(vm, kind)?;
    headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
    Ok(headers)
}

fn get_property(call: &mut HostCall) -> Outcome {
    let path = call.text().replace('\0', ".");
    let value = call.vm().property(&path).ok_or(Status::NotFound)?;
    call.return_bytes(&value);
    Ok(())
}

fn set_property(call: &mut HostCall) -> Outcome {
    let (name, value) = (call.text(), call.text());
    let filter_state = &mut call.vm().stream()?.filter_state;
    filter_state.insert(format!("wasm.{name}"), value);
    Ok(())
}

fn continue_stream(call: &mut HostCall) -> Outcome {
    assert_eq!(call.number(), 0, "only requests are ever paused");
    let vm = call.vm();
    vm.stream()?.request_is_in_reach = false;
    vm.deferred
        .push_back(Deferred::Resume(vm.effective_context));
    Ok(())
}

fn send_local_response(call: &mut HostCall) -> Outcome {
    let (status, _details) = (call.number(), call.bytes());
    let (body, headers) = (call.bytes(), decode_headers(&call.bytes()));
    let response = Response::new(status, headers, body);
    let vm = call.vm();
    vm.deferred
        .push_back(Deferred::Reply(vm.effective_context, response));
    // Envoy stops whichever request's callback is running, even if the reply is to another.
    vm.stops_iteration = true;
    Ok(())
}

fn get_shared_data(call: &mut HostCall) -> Outcome {
    let key = call.bytes();
    let record = call.vm().shared().data.records.get(&key).cloned();
    let record = record.ok_or(Status::NotFound)?;
    call.return_bytes(&record.value);
    call.return_number(record.version);
    Ok(())
}

fn set_shared_data(call: &mut HostCall) -> Outcome {
    let (key, value, expected) = (call.bytes(), call.bytes(), call.number());
    call.vm().shared().data.set(key, value, expected)
}

fn register_queue(call: &mut HostCall) -> Outcome {
    let (name, root) = (call.bytes(), call.vm().root());
    let token = call.vm().shared().queues.register(&name, root)?;
    call.return_number(token);
    Ok(())
}

fn resolve_queue(call: &mut HostCall) -> Outcome {
    let (_vm_id, name) = (call.bytes(), call.bytes());
    let token = call.vm().shared().queues.resolve(&name)?;
    call.return_number(token);
    Ok(())
}

fn enqueue(call: &mut HostCall) -> Outcome {
    let (token, message) = (call.number(), call.bytes());
    call.vm().shared().queues.enqueue(token, message)
}

fn dequeue(call: &mut HostCall) -> Outcome {
    let token = call.number();
    let message = call.vm().shared().queues.dequeue(token)?;
    call.return_bytes(&message);
    Ok(())
}

fn define_metric(call: &mut HostCall) -> Outcome {
    let (kind, name) = (call.number(), call.text());
    let id = call.vm().shared().metrics.define(kind, name)?;
    call.return_number(id);
    Ok(())
}

fn record_metric(call: &mut HostCall) -> Outcome {
    let (id, value) = (call.number(), call.wide_number());
    call.vm().shared().metrics.record(id, value as u64)
}
