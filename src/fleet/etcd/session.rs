//! One call to etcd at a time, with the logins that it takes.
//!
//! A login costs etcd a bcrypt hash, as much as a hundred polls, so it is made only when etcd asks
//! for one. The token stays in this VM: under Istio, every other plugin can read shared data.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use super::config::Config;
use super::gateway::{CallError, Request, Response};
use super::profile::{PASSWORD_VARIABLE, USER_VARIABLE};
use crate::time::{Micros, SECOND};
use crate::{Call, CallId, CallReply, Context, Effect};

/// Long, since etcd finishes the hash even for a caller that has given up.
const LOGIN_TIMEOUT: Micros = 10 * SECOND;
/// The most that a request needs: a call without the token, one with it, and a login.
const MAX_EXTRA_CALLS: u8 = 3;

pub struct Session {
    id: u64,
    timeout: Micros,
    token: Option<Token>,
    is_login_wanted: bool,
    sent: Option<Sent>,
    /// Calls since the last result.
    extra_calls: u8,
}

struct Token {
    text: String,
    renew_at: Micros,
    trust: Trust,
}

/// An etcd that was wiped or restored leaves calls with an older token unanswered, as if it were
/// down. Only the first needs a login, and after an outage a whole fleet must not log in at once.
/// A call without the token tells the two apart.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Full,
    /// A call with it went unanswered. The next goes without it.
    Doubted,
    /// etcd answered without it, so it is dropped if the next call with it goes unanswered.
    Suspect,
}

#[derive(Clone, Copy, PartialEq)]
enum Sent {
    Login,
    WithToken,
    WithoutToken,
}

impl Session {
    pub fn new(id: u64, timeout: Micros) -> Self {
        Self {
            id,
            timeout,
            token: None,
            is_login_wanted: false,
            sent: None,
            extra_calls: 0,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.sent.is_some()
    }

    pub fn is_login_wanted(&self) -> bool {
        self.is_login_wanted
    }

    pub fn forget_token(&mut self) {
        self.token = None;
    }

    /// Sends the request, or the login that has to come before it.
    pub fn send(&mut self, cx: &mut Context, config: &Config, request: &Request) {
        let token = self.token.as_mut().filter(|it| it.trust != Trust::Doubted);
        match token {
            Some(token) if cx.now < token.renew_at => {
                let header = ("authorization", token.text.clone());
                self.call(cx, config, Sent::WithToken, request, Some(header));
            }
            None if !self.is_login_wanted => {
                self.call(cx, config, Sent::WithoutToken, request, None);
            }
            aging => {
                if let Some(token) = aging {
                    token.renew_at = Micros::MAX;
                }
                self.is_login_wanted = false;
                let login = Request::log_in(&config.profile.user, &config.profile.password);
                self.call(cx, config, Sent::Login, &login, None);
            }
        }
    }

    fn call(
        &mut self,
        cx: &mut Context,
        config: &Config,
        sent: Sent,
        request: &Request,
        token: Option<(&'static str, String)>,
    ) {
        let headers = [
            (":method", "POST"),
            (":path", request.path),
            (":authority", &config.etcd.authority),
            ("content-type", "application/json"),
            // Without it, etcd takes the name in its own certificate for the user.
            ("accept", "application/json"),
            // A write takes several calls, and in turns one of them would always meet a member that
            // is down. A call that never connected is safe to send to the next.
            ("x-envoy-retry-on", "connect-failure"),
            ("x-envoy-max-retries", "2"),
        ];
        let headers = headers.map(|(name, value)| (name, value.to_owned()));
        let call = Call::Http {
            cluster: config.etcd.cluster.clone(),
            headers: headers.into_iter().chain(token).collect(),
            body: serde_json::to_vec(&request.body).unwrap_or_default(),
            timeout: match sent {
                Sent::Login => LOGIN_TIMEOUT,
                _ => self.timeout,
            },
        };
        self.sent = Some(sent);
        cx.effects.push(Effect::Call(CallId::Etcd(self.id), call));
    }

    /// `None` means that etcd has not run the request, which is to be sent again.
    pub fn receive(
        &mut self,
        cx: &mut Context,
        config: &Config,
        reply: CallReply,
    ) -> Option<Result<Response, CallError>> {
        let sent = self.sent.take()?;
        let response = Response::of(reply).map_err(|error| self.without_secrets(sent, error));
        let result = match (sent, response) {
            (Sent::Login, response) => self.finish_login(cx, response).err().map(Err),
            (sent, Err(error)) if error.asks_for_login() => {
                self.on_login_demand(config, sent).err().map(Err)
            }
            (Sent::WithToken, response) => {
                self.update_trust(response.as_ref().err());
                Some(response)
            }
            (Sent::WithoutToken, response) => Some(response),
        };
        self.extra_calls += 1;
        let result = result.or_else(|| {
            let why = "etcd does not take the tokens that it gives out";
            (self.extra_calls > MAX_EXTRA_CALLS).then(|| Err(CallError::Login(why.to_owned())))
        });
        if result.is_some() {
            (self.extra_calls, self.is_login_wanted) = (0, false);
        }
        result
    }

    /// Whatever stands in etcd's place may quote the request that it was sent.
    fn without_secrets(&self, sent: Sent, mut error: CallError) -> CallError {
        if let CallError::NotEtcd { text, .. } | CallError::Unreachable(text) = &mut error {
            // The text is cut short, perhaps within the token.
            let token = self.token.as_ref().map(|it| it.text.as_str());
            let start = token.map(|token| token.get(..8).unwrap_or(token));
            if sent == Sent::Login || start.is_some_and(|start| text.contains(start)) {
                text.clear();
            }
        }
        error
    }

    fn finish_login(
        &mut self,
        cx: &mut Context,
        response: Result<Response, CallError>,
    ) -> Result<(), CallError> {
        match response.and_then(|it| it.token().map(str::to_owned).ok_or(CallError::Malformed)) {
            Ok(text) => {
                self.token = Some(Token {
                    renew_at: renewal_time(cx, &text).unwrap_or(Micros::MAX),
                    trust: Trust::Full,
                    text,
                });
                Ok(())
            }
            // An early renewal failed, and the old token has time left.
            Err(_) if self.token.is_some() => Ok(()),
            Err(error) => Err(CallError::Login(error.to_string())),
        }
    }

    fn on_login_demand(&mut self, config: &Config, sent: Sent) -> Result<(), CallError> {
        match &mut self.token {
            Some(token) if sent == Sent::WithoutToken => token.trust = Trust::Suspect,
            _ if config.profile.user.is_empty() => {
                return Err(CallError::Login(format!(
                    "etcd wants a user, and the VM's environment lacks {USER_VARIABLE} and \
                     {PASSWORD_VARIABLE}"
                )));
            }
            _ => (self.token, self.is_login_wanted) = (None, true),
        }
        Ok(())
    }

    fn update_trust(&mut self, error: Option<&CallError>) {
        let Some(token) = &mut self.token else { return };
        match (error, token.trust) {
            (Some(CallError::Unreachable(_)), Trust::Suspect) => self.token = None,
            (Some(CallError::Unreachable(_)), _) => token.trust = Trust::Doubted,
            _ => token.trust = Trust::Full,
        }
    }
}

/// A simple token lives for as long as it is used, but a JWT expires. It is renewed at a random
/// moment before that, so that proxies that started together do not log in together for ever.
fn renewal_time(cx: &mut Context, token: &str) -> Option<Micros> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    let expiry = claims.get("exp")?.as_u64()?.saturating_mul(SECOND);
    let tenth = expiry.saturating_sub(cx.wall) / 10;
    // With less left, the clocks disagree, and only etcd can say when the token is spent.
    (tenth >= SECOND).then(|| cx.now.saturating_add(cx.rng.u64(5 * tenth..9 * tenth)))
}
