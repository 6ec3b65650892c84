//! Which admin call a request is, and whether its sender may make it.

use super::page;
use super::reply::Problem;
use super::token::authenticate;
use super::write::{PendingWrite, check_size};
use crate::degrade::Target;
use crate::policy::{Admin, Policy, Role, Token};
use crate::reply::Reply;
use crate::request::Request;

const READS: &str = "GET, HEAD";

#[derive(Debug)]
pub enum Route<'a> {
    /// The dashboard, which needs no state.
    Page(Reply),
    Status(&'a Token),
    Audit,
    /// To be completed by the request's body.
    Write(PendingWrite),
}

/// `None` for a request that is not under the admin path.
pub fn route<'a>(policy: &'a Policy, request: &Request) -> Option<Result<Route<'a>, Problem>> {
    let admin = policy.admin.as_ref()?;
    let call = match request.path().strip_prefix(admin.path.as_bytes())? {
        [] => &[],
        [b'/', call @ ..] => call,
        _ => return None,
    };
    Some(resolve(
        policy,
        admin,
        request,
        &String::from_utf8_lossy(call),
    ))
}

fn resolve<'a>(
    policy: &Policy,
    admin: &'a Admin,
    request: &Request,
    call: &str,
) -> Result<Route<'a>, Problem> {
    if admin.allowed.as_ref().is_some_and(|it| !it.holds(request)) {
        return Err(Problem::new(404, "not found"));
    }
    let is_read = matches!(request.method(), b"GET" | b"HEAD");
    if call.is_empty() && is_read {
        return Ok(Route::Page(page::dashboard()));
    }
    // Before any other check, so that a stranger cannot learn which names exist.
    let token = authenticate(admin, request)?;
    match call {
        "status" if is_read => return Ok(Route::Status(token)),
        "audit" if is_read => return Ok(Route::Audit),
        "" | "status" | "audit" => return Err(Problem::wrong_method(READS)),
        _ => {}
    }
    let target = target(policy, call)?;
    if request.method() != b"PUT" {
        return Err(Problem::wrong_method("PUT"));
    }
    if token.role != Role::Operator {
        return Err(Problem::new(403, "a viewer's token cannot change a switch"));
    }
    check_size(request.content_length())?;
    let mut parts = request
        .header(":path")
        .unwrap_or_default()
        .splitn(2, |byte| *byte == b'?');
    Ok(Route::Write(PendingWrite {
        target,
        who: token.name.clone(),
        query: parts.nth(1).unwrap_or_default().to_vec(),
    }))
}

fn target(policy: &Policy, call: &str) -> Result<Target, Problem> {
    let features = policy.features.iter();
    match call.split_once('/') {
        None if call == Target::BROWNOUT => Ok(Target::Brownout),
        None if call == Target::SHED => Ok(Target::Shed),
        Some(("features", name)) => {
            spelling("feature", name, features.map(|it| &it.name).collect()).map(Target::Feature)
        }
        Some(("groups", name)) => {
            let groups = features.filter_map(|it| it.group.as_ref());
            spelling("group", name, groups.collect()).map(Target::Group)
        }
        _ => Err(Problem::new(
            404,
            "the calls are status, audit, features/NAME, groups/NAME, brownout and shed",
        )),
    }
}

/// The policy's spelling of a name that came in a path, which is in lower case.
fn spelling(kind: &str, wanted: &str, known: Vec<&String>) -> Result<String, Problem> {
    let found = known.into_iter().find(|it| it.eq_ignore_ascii_case(wanted));
    found.cloned().ok_or_else(|| {
        let detail = format!("the policy has no {kind} {wanted:?}; status lists those that it has");
        Problem::new(404, detail)
    })
}
