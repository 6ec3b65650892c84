//! The runs of one drill, side by side.

use spillway_sim::drills::{Drill, Measure, Target, Trial};

use crate::run::{Contender, Run};

pub struct Contest {
    pub drill: Drill,
    /// By seed, and then by contender. Never empty.
    pub runs: Vec<Run>,
}

impl Contest {
    /// One run for each contender, with the same seed.
    pub fn rounds(&self) -> impl Iterator<Item = &[Run]> {
        self.runs.chunk_by(|a, b| a.seed == b.seed)
    }

    /// The first round in which Spillway missed a target, or else the first of all.
    pub fn telling_round(&self) -> &[Run] {
        let has_miss = |round: &&[Run]| round.iter().any(|run| !self.misses_of(run).is_empty());
        self.rounds()
            .find(has_miss)
            .or(self.rounds().next())
            .unwrap_or_default()
    }

    pub fn contenders(&self) -> impl Iterator<Item = Contender> {
        self.rounds().take(1).flatten().map(|run| run.contender)
    }

    pub fn runs_of(&self, contender: Contender) -> impl Iterator<Item = &Run> {
        self.runs
            .iter()
            .filter(move |run| run.contender == contender)
    }

    pub fn show(&self, measure: Measure, run: &Run) -> String {
        measure.show(self.trial(run).figure(&self.drill, measure))
    }

    /// Over all seeds.
    pub fn show_worst(&self, measure: Measure, contender: Contender) -> String {
        let figure = |run| self.trial(run).figure(&self.drill, measure);
        measure.show(measure.worst(self.runs_of(contender).map(figure)))
    }

    /// Whether Spillway met the target with every seed. `None` if a run that it needs was left out.
    pub fn met(&self, target: &Target) -> Option<bool> {
        let runs = self.runs_of(Contender::Spillway);
        let verdicts = runs.filter_map(|run| self.trial(run).meets(&self.drill, target));
        verdicts.reduce(|all, met| all && met)
    }

    /// The targets for one measure.
    pub fn targets(&self, measure: Measure) -> impl Iterator<Item = &Target> {
        let all = self.drill.targets.iter();
        all.filter(move |target| target.measure == measure)
    }

    /// Puts the label of the contender that a relative target is compared with in its text.
    pub fn naming_reference(&self, text: &str) -> String {
        match Contender::reference(&self.drill) {
            Contender::Baseline => text.into(),
            rival => text.replace("baseline", rival.label(&self.drill)),
        }
    }

    /// A sentence for each target that Spillway missed in each run.
    pub fn misses(&self) -> Vec<String> {
        self.sentences(|run| self.misses_of(run))
    }

    /// A sentence for each way in which the machine may have bent a run's figures.
    pub fn caveats(&self) -> Vec<String> {
        self.sentences(|run| run.disturbances.clone())
    }

    fn misses_of(&self, run: &Run) -> Vec<String> {
        match run.contender {
            Contender::Spillway => {
                let misses = self.trial(run).misses(&self.drill);
                misses.iter().map(|it| self.naming_reference(it)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn sentences(&self, phrases: impl Fn(&Run) -> Vec<String>) -> Vec<String> {
        let of_run = |run: &Run| {
            let (name, label, seed) = (self.drill.name, run.contender.label(&self.drill), run.seed);
            let phrases = phrases(run).into_iter();
            phrases.map(move |phrase| format!("{name}, {label}, seed {seed}: {phrase}"))
        };
        self.runs.iter().flat_map(of_run).collect()
    }

    fn trial(&self, run: &Run) -> Trial {
        let reference = Contender::reference(&self.drill);
        let reference = self.runs_of(reference).find(|other| other.seed == run.seed);
        Trial {
            outcome: run.outcome.clone(),
            reference: reference.map(|other| other.outcome.clone()),
        }
    }
}
