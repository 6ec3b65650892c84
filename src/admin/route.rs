//! Which admin call a request is, and whether its sender may make it.

use percent_encoding::percent_decode;

use super::page;
use super::reply::Problem;
use super::token::authenticate;
use super::write::{PendingWrite, check_size};
use crate::degrade::{Overrides, Target};
use crate::policy::{Admin, Policy, Role, Token};
use crate::reply::Reply;
use crate::request::{Request, path};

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

/// A request under the admin path.
pub struct AdminCall<'a> {
    admin: &'a Admin,
    /// The rest of its path, in lower case.
    name: String,
}

/// What a write can name.
pub struct Known<'a> {
    pub policy: &'a Policy,
    /// The names of the pools that have had a request. It is asked only once the token is good.
    pub pools: &'a dyn Fn() -> Vec<String>,
    pub overrides: &'a Overrides,
}

/// `None` for a request that is not under the admin path.
pub fn call_of<'a>(policy: &'a Policy, request: &Request) -> Option<AdminCall<'a>> {
    let admin = policy.admin.as_ref()?;
    let name = match request.path().strip_prefix(admin.path.as_bytes())? {
        [] => &[],
        [b'/', name @ ..] => name,
        _ => return None,
    };
    let name = String::from_utf8_lossy(name).into_owned();
    Some(AdminCall { admin, name })
}

impl<'a> AdminCall<'a> {
    pub fn route(&self, known: &Known, request: &Request) -> Result<Route<'a>, Problem> {
        let (admin, call) = (self.admin, self.name.as_str());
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
        let (target, is_unused) = known.find(call, request.raw_path())?;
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
            is_unused,
            who: token.name.clone(),
            query: parts.nth(1).unwrap_or_default().to_vec(),
        }))
    }
}

impl Known<'_> {
    /// The target that a call names, and whether it is known only by an override that is left over.
    fn find(&self, call: &str, raw_path: &[u8]) -> Result<(Target, bool), Problem> {
        let features = self.policy.features.iter();
        let (kind, name) = call.split_once('/').unwrap_or((call, ""));
        let targets: Vec<_> = match kind {
            Target::BROWNOUT if name.is_empty() => vec![Target::Brownout],
            Target::SHED if name.is_empty() => vec![Target::Shed],
            "features" => features
                .map(|it| Target::Feature(it.name.clone()))
                .collect(),
            "groups" => features
                .filter_map(|it| it.group.clone().map(Target::Group))
                .collect(),
            "pools" => {
                let named = self.policy.pools.iter().map(|it| it.name.clone());
                named.chain((self.pools)()).map(Target::Pool).collect()
            }
            _ => {
                let detail = "the calls are status, audit, features/NAME, groups/NAME, pools/NAME, \
                              brownout and shed";
                return Err(Problem::new(404, detail));
            }
        };
        let left_over = self
            .overrides
            .0
            .iter()
            .filter_map(|it| Target::parse(&it.switch));
        let all = targets
            .into_iter()
            .map(|it| (it, false))
            .chain(left_over.map(|it| (it, true)));
        // A path is matched in lower case, but two clusters' names may differ in nothing else.
        let typed = Vec::from_iter(percent_decode(raw_path));
        let found = all
            .filter(|(target, _)| is_spelled(target, call))
            .min_by_key(|(target, _)| !typed.ends_with(target.path().as_bytes()));
        found.ok_or_else(|| {
            let (owner, kind) = match kind {
                "pools" => ("this proxy", "pool"),
                _ => ("the policy", kind.trim_end_matches('s')),
            };
            Problem::new(
                404,
                format!("{owner} has no {kind} {name:?}; status lists those that it has"),
            )
        })
    }
}

/// A cluster's name can hold anything, so it is normalised as the call's path was.
fn is_spelled(target: &Target, call: &str) -> bool {
    let own = format!("/{}", target.path().replace('%', "%25"));
    String::from_utf8_lossy(&path::normalise(own.as_bytes())).get(1..) == Some(call)
}
