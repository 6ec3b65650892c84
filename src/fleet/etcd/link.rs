//! One call to etcd at a time, with the logins that it takes.
//!
//! A login costs etcd a bcrypt hash, as much as a hundred polls, so it is made only when etcd asks
//! for one. The token stays in this VM: under Istio, every other plugin can read shared data.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use super::Site;
use super::gateway::{Answer, Fault, Request};
use super::profile::{PASSWORD_VARIABLE, USER_VARIABLE};
use crate::time::{Micros, SECOND};
use crate::{Call, CallId, CallReply, Context, Effect};

/// Long, since etcd finishes the hash even for a caller that has given up.
const LOGIN_TIMEOUT: Micros = 10 * SECOND;
/// The most that a request needs: a call without the token, one with it, and a login.
const MAX_DETOURS: u8 = 3;

pub struct Link {
    id: u64,
    timeout: Micros,
    token: Option<Token>,
    is_login_wanted: bool,
    sent: Option<Sent>,
    /// Calls since the last result.
    detours: u8,
}

struct Token {
    text: String,
    renew_at: Micros,
    trust: Trust,
}

/// An etcd that was wiped or restored never answers a token of its former life. That looks like an
/// outage, after which a whole fleet must not log in at once, so the two are told apart.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Full,
    /// A call with it went unanswered. The next goes without it.
    Doubted,
    /// etcd answered without it, so it is to blame for another silence.
    OnTrial,
}

#[derive(Clone, Copy, PartialEq)]
enum Sent {
    Login,
    WithToken,
    WithoutToken,
}

impl Link {
    pub fn new(id: u64, timeout: Micros) -> Self {
        Self {
            id,
            timeout,
            token: None,
            is_login_wanted: false,
            sent: None,
            detours: 0,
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
    pub fn send(&mut self, cx: &mut Context, site: &Site, request: &Request) {
        let token = self.token.as_mut().filter(|it| it.trust != Trust::Doubted);
        match token {
            Some(token) if cx.now < token.renew_at => {
                let header = ("authorization", token.text.clone());
                self.call(cx, site, Sent::WithToken, request, Some(header));
            }
            None if !self.is_login_wanted => {
                self.call(cx, site, Sent::WithoutToken, request, None);
            }
            aging => {
                if let Some(token) = aging {
                    token.renew_at = Micros::MAX;
                }
                self.is_login_wanted = false;
                let login = Request::log_in(&site.profile.user, &site.profile.password);
                self.call(cx, site, Sent::Login, &login, None);
            }
        }
    }

    fn call(
        &mut self,
        cx: &mut Context,
        site: &Site,
        sent: Sent,
        request: &Request,
        token: Option<(&'static str, String)>,
    ) {
        let headers = [
            (":method", "POST"),
            (":path", request.path),
            (":authority", &site.etcd.authority),
            ("content-type", "application/json"),
        ];
        let headers = headers.map(|(name, value)| (name, value.to_owned()));
        let call = Call::Http {
            cluster: site.etcd.cluster.clone(),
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
        site: &Site,
        reply: CallReply,
    ) -> Option<Result<Answer, Fault>> {
        let result = match (self.sent.take()?, Answer::of(reply)) {
            (Sent::Login, answer) => self.finish_login(cx, answer).err().map(Err),
            (sent, Err(fault)) if fault.asks_for_login() => {
                self.meet_challenge(site, sent).err().map(Err)
            }
            (Sent::WithToken, answer) => {
                self.judge_token(answer.as_ref().err());
                Some(answer)
            }
            (Sent::WithoutToken, answer) => Some(answer),
        };
        self.detours += 1;
        let result = result.or_else(|| {
            let why = "etcd does not take the tokens that it gives out";
            (self.detours > MAX_DETOURS).then(|| Err(Fault::Login(why.to_owned())))
        });
        if result.is_some() {
            (self.detours, self.is_login_wanted) = (0, false);
        }
        result
    }

    fn finish_login(
        &mut self,
        cx: &mut Context,
        answer: Result<Answer, Fault>,
    ) -> Result<(), Fault> {
        match answer.and_then(|it| it.token().map(str::to_owned).ok_or(Fault::Garbled)) {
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
            Err(fault) => Err(Fault::Login(fault.to_string())),
        }
    }

    fn meet_challenge(&mut self, site: &Site, sent: Sent) -> Result<(), Fault> {
        match &mut self.token {
            Some(token) if sent == Sent::WithoutToken => token.trust = Trust::OnTrial,
            _ if site.profile.user.is_empty() => {
                return Err(Fault::Login(format!(
                    "etcd wants a user, and the VM's environment lacks {USER_VARIABLE} and \
                     {PASSWORD_VARIABLE}"
                )));
            }
            _ => (self.token, self.is_login_wanted) = (None, true),
        }
        Ok(())
    }

    fn judge_token(&mut self, fault: Option<&Fault>) {
        let Some(token) = &mut self.token else { return };
        match (fault, token.trust) {
            (Some(Fault::Silence), Trust::OnTrial) => self.token = None,
            (Some(Fault::Silence), _) => token.trust = Trust::Doubted,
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
