//! Fair queueing by slot time: what each heavy caller and endpoint has used, across workers.
//!
//! While anyone waits, a flow is charged for its share of the slots in use. The next slot goes to the
//! waiter whose flows have used least. As in start-time fair queueing, usage is counted from a
//! virtual time that follows the waiters being served, so those that use less sink to zero.
//!
//! The unit is the whole pool for one mean service time.

use bytemuck::{Pod, Zeroable};

use crate::time::{Micros, SECOND};

/// Each is forgiven this share of the pool, so no more than fit can have any usage at once.
const CALLERS: usize = 32;
/// The first is shared by all endpoints that have no place of their own, so random paths buy nothing.
const ENDPOINTS: usize = 16;

/// The usage that lies between the best cohort and the worst. A wider span keeps more tasks whole,
/// and takes longer to tell a heavy flow from a light one.
pub const COHORT_SPAN: f32 = 4.0;
/// The usage that a standing queue overlooks, so that a task's own calls do not cost it its place.
const OVERLOOKED: f32 = 1.0;
/// The most usage that a served endpoint keeps, and the most that any has. The first puts it behind
/// every cohort of a light one.
const ENDPOINT_BOUNDS: (f32, f32) = (OVERLOOKED + 1.25 * COHORT_SPAN, 2.5 * COHORT_SPAN);
/// The same for callers. It is more than endpoint, cohort and retry together, so callers come first.
const CALLER_BOUNDS: (f32, f32) = (4.5 * COHORT_SPAN, 6.0 * COHORT_SPAN);
/// Charged for each slot given. It is too little to change any share, and makes callers take turns
/// with requests so quick that no tick sees them.
const TURN: f32 = 1e-4;
/// An endpoint that has held no slot for so many units gives its place to a new one.
const IDLE_UNITS: f32 = 20.0;
/// A longer break between two charges was a break in the queue, which forgives all alike.
const BREAK: Micros = SECOND;

/// Whom a request's slot time is charged to, as hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Flow {
    pub caller: u32,
    pub endpoint: u32,
    /// Its weight in thousandths.
    pub weight: u32,
}

impl Flow {
    pub const USUAL_WEIGHT: u32 = 1_000;

    /// What a slot costs it, relative to a flow of the usual weight.
    pub fn price(self) -> f32 {
        Self::USUAL_WEIGHT as f32 / self.weight.max(1) as f32
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Account {
    key: u32,
    used: f32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Usage {
    charged_at: Micros,
    /// The mean price of the slots in use, and the slot time behind that mean.
    mean_price: f32,
    priced: f32,
    callers: [Account; CALLERS],
    endpoints: [Account; ENDPOINTS],
    /// By endpoint: the units until its place is free.
    leases: [f32; ENDPOINTS],
}

impl Usage {
    /// Lets the time until `now` pass. `unit` is the mean service time.
    pub fn advance(&mut self, now: Micros, unit: Micros) {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.charged_at, now));
        let units = |span: Micros| span as f32 / unit.max(1) as f32;
        let forgiven = units(elapsed) / CALLERS as f32 + units(elapsed.saturating_sub(BREAK));
        lower(&mut self.callers, forgiven);
        lower(&mut self.endpoints, forgiven);
        for lease in &mut self.leases {
            *lease = (*lease - units(elapsed)).max(0.0);
        }
    }

    pub fn charge(&mut self, flow: Flow, units: f32) {
        self.priced = (self.priced + units)
            .clamp(f32::MIN_POSITIVE, COHORT_SPAN)
            .max(units);
        self.mean_price += (flow.price() - self.mean_price) * units / self.priced;
        self.mean_price = self
            .mean_price
            .max(f32::MIN_POSITIVE)
            .min(Flow::default().price());
        let amount = units * self.relative_price(flow);

        self.charge_caller(flow.caller, amount);
        let is_free = |(place, lease): (usize, &f32)| place > 0 && *lease <= 0.0;
        let place = match self.endpoint_place(flow.endpoint) {
            0 => self
                .leases
                .iter()
                .enumerate()
                .position(is_free)
                .unwrap_or(0),
            known => known,
        };
        if let Some((account, lease)) = self
            .endpoints
            .get_mut(place)
            .zip(self.leases.get_mut(place))
        {
            let key = if place == 0 { 0 } else { flow.endpoint };
            account.add(key, amount, ENDPOINT_BOUNDS.1);
            *lease = IDLE_UNITS;
        }
    }

    /// A waiter of this flow gets a slot, so the virtual time catches up with it.
    pub fn serve(&mut self, flow: Flow) {
        let (caller, endpoint) = self.of(flow);
        lower(&mut self.callers, caller - CALLER_BOUNDS.0);
        lower(&mut self.endpoints, endpoint - ENDPOINT_BOUNDS.0);
        self.charge_caller(flow.caller, TURN);
    }

    /// What stands against the waiters of a flow.
    pub fn used_by(&self, flow: Flow, is_standing: bool) -> f32 {
        let ((caller, endpoint), overlooked) = (self.of(flow), f32::from(is_standing) * OVERLOOKED);
        (caller - overlooked).max(0.0) + (endpoint - overlooked).max(0.0)
    }

    /// A flow's price over the mean, so that only the ratios of weights matter.
    pub fn relative_price(&self, flow: Flow) -> f32 {
        match self.mean_price > 0.0 {
            true => flow.price() / self.mean_price,
            false => flow.price(),
        }
    }

    pub fn endpoint_place(&self, endpoint: u32) -> usize {
        let mut accounts = self.endpoints.iter();
        accounts.position(|it| it.key == endpoint).unwrap_or(0)
    }

    /// A new caller takes the place of the one that has used least.
    fn charge_caller(&mut self, caller: u32, amount: f32) {
        let precedence = |it: &Account| if it.key == caller { -1.0 } else { it.used };
        let callers = self.callers.iter_mut();
        if let Some(account) = callers.min_by(|a, b| precedence(a).total_cmp(&precedence(b))) {
            account.add(caller, amount, CALLER_BOUNDS.1);
        }
    }

    fn of(&self, flow: Flow) -> (f32, f32) {
        let caller = self.callers.iter().find(|it| it.key == flow.caller);
        let endpoint = self.endpoints.get(self.endpoint_place(flow.endpoint));
        let used = |account: Option<&Account>| account.map_or(0.0, |it| it.used);
        (used(caller), used(endpoint))
    }
}

impl Account {
    /// Another key takes the account over, and starts from nothing.
    fn add(&mut self, key: u32, amount: f32, most: f32) {
        let before = if self.key == key { self.used } else { 0.0 };
        (self.key, self.used) = (key, (before + amount).min(most));
    }
}

fn lower(accounts: &mut [Account], amount: f32) {
    if amount > 0.0 {
        for account in accounts {
            account.used = (account.used - amount).max(0.0);
        }
    }
}
