//! Reads a regex with regex-lite's meaning: it matches whole characters, but `\d`, `\s`, `\w`, `\b`
//! and letter case are ASCII's. regex-syntax's own translator has no such mode.

use regex_syntax::ast::{self, AssertionKind, Ast, ClassSet, ClassSetItem, Flag, RepetitionKind};
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{
    Class, ClassUnicode, ClassUnicodeRange, Dot, Hir, HirKind, Look, Repetition,
};

/// `source` has passed regex-lite, which bounds its depth. The result matches a start of a path
/// exactly if the regex matches the whole path.
pub fn parse(source: &str) -> Option<Hir> {
    let ast = ast::parse::Parser::new().parse(source).ok()?;
    let mut flags = Flags {
        ignores_case: true,
        dot_is_any: true,
        is_multi_line: false,
        is_crlf: false,
    };
    flags.translate(&ast).map(to_the_end)
}

/// Appends `$`, but drops a final `.*` in place of running it. The DFA would otherwise remember
/// which regexes are in their final `.*`, and need a state for each subset of them.
fn to_the_end(hir: Hir) -> Hir {
    let end = Hir::look(Look::End);
    match hir.kind() {
        HirKind::Repetition(Repetition { min, max, sub, .. }) => match (*min, *max) {
            (0, None) if **sub == Hir::dot(Dot::AnyChar) => Hir::empty(),
            (1, None) if **sub == Hir::dot(Dot::AnyChar) => (**sub).clone(),
            (0, Some(1)) => Hir::alternation(vec![end, to_the_end((**sub).clone())]),
            _ => Hir::concat(vec![hir, end]),
        },
        HirKind::Alternation(all) => {
            Hir::alternation(all.iter().cloned().map(to_the_end).collect())
        }
        HirKind::Concat(parts) => {
            let mut parts = parts.clone();
            parts.pop_if(|last| *last == end);
            let last = parts.pop().map(to_the_end);
            Hir::concat(parts.into_iter().chain(last).collect())
        }
        _ => Hir::concat(vec![hir, end]),
    }
}

#[derive(Clone, Copy)]
struct Flags {
    ignores_case: bool,
    dot_is_any: bool,
    is_multi_line: bool,
    is_crlf: bool,
}

impl Flags {
    /// `None` for what regex-lite does not have.
    fn translate(&mut self, ast: &Ast) -> Option<Hir> {
        Some(match ast {
            Ast::Empty(_) => Hir::empty(),
            Ast::Flags(set) => {
                self.set(&set.flags);
                Hir::empty()
            }
            Ast::Literal(literal) => self.class(range(literal.c, literal.c), false),
            Ast::Dot(_) if self.dot_is_any => Hir::dot(Dot::AnyChar),
            Ast::Dot(_) if self.is_crlf => Hir::dot(Dot::AnyCharExceptCRLF),
            Ast::Dot(_) => Hir::dot(Dot::AnyCharExceptLF),
            Ast::Assertion(assertion) => Hir::look(self.look(&assertion.kind)),
            Ast::ClassUnicode(_) => return None,
            Ast::ClassPerl(class) => {
                self.class(chars(&ClassSetItem::Perl((**class).clone()))?, false)
            }
            Ast::ClassBracketed(class) => match &class.kind {
                ClassSet::Item(item) => self.class(chars(item)?, class.negated),
                ClassSet::BinaryOp(_) => return None,
            },
            Ast::Repetition(repetition) => {
                let (min, max) = bounds(&repetition.op.kind);
                let (sub, greedy) = (Box::new(self.translate(&repetition.ast)?), true);
                Hir::repetition(Repetition {
                    min,
                    max,
                    greedy,
                    sub,
                })
            }
            Ast::Group(group) => {
                let mut inner = *self;
                group.flags().inspect(|flags| inner.set(flags));
                inner.translate(&group.ast)?
            }
            Ast::Alternation(all) => Hir::alternation(self.translate_each(&all.asts)?),
            Ast::Concat(all) => Hir::concat(self.translate_each(&all.asts)?),
        })
    }

    fn translate_each(&mut self, asts: &[Ast]) -> Option<Vec<Hir>> {
        asts.iter().map(|ast| self.translate(ast)).collect()
    }

    fn set(&mut self, written: &ast::Flags) {
        for (flag, state) in [
            (Flag::CaseInsensitive, &mut self.ignores_case),
            (Flag::DotMatchesNewLine, &mut self.dot_is_any),
            (Flag::MultiLine, &mut self.is_multi_line),
            (Flag::CRLF, &mut self.is_crlf),
        ] {
            *state = written.flag_state(flag).unwrap_or(*state);
        }
    }

    fn class(self, mut class: ClassUnicode, is_negated: bool) -> Hir {
        if self.ignores_case {
            let mut ascii = range('\0', '\x7f');
            ascii.intersect(&class);
            let folded = ascii.to_byte_class().and_then(|mut bytes| {
                bytes.case_fold_simple();
                bytes.to_unicode_class()
            });
            folded.inspect(|folded| class.union(folded));
        }
        if is_negated {
            class.negate();
        }
        Hir::class(Class::Unicode(class))
    }

    fn look(self, kind: &AssertionKind) -> Look {
        use AssertionKind::*;
        match (kind, self.is_multi_line, self.is_crlf) {
            (StartText, ..) | (StartLine, false, _) => Look::Start,
            (StartLine, true, false) => Look::StartLF,
            (StartLine, true, true) => Look::StartCRLF,
            (EndText, ..) | (EndLine, false, _) => Look::End,
            (EndLine, true, false) => Look::EndLF,
            (EndLine, true, true) => Look::EndCRLF,
            (WordBoundary, ..) => Look::WordAscii,
            (NotWordBoundary, ..) => Look::WordAsciiNegate,
            (WordBoundaryStart | WordBoundaryStartAngle, ..) => Look::WordStartAscii,
            (WordBoundaryEnd | WordBoundaryEndAngle, ..) => Look::WordEndAscii,
            (WordBoundaryStartHalf, ..) => Look::WordStartHalfAscii,
            (WordBoundaryEndHalf, ..) => Look::WordEndHalfAscii,
        }
    }
}

fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

fn chars(item: &ClassSetItem) -> Option<ClassUnicode> {
    match item {
        ClassSetItem::Empty(_) => Some(ClassUnicode::empty()),
        ClassSetItem::Literal(literal) => Some(range(literal.c, literal.c)),
        ClassSetItem::Range(span) => Some(range(span.start.c, span.end.c)),
        ClassSetItem::Ascii(_) | ClassSetItem::Perl(_) => named_chars(item),
        ClassSetItem::Union(union) => {
            let mut all = ClassUnicode::empty();
            for item in &union.items {
                all.union(&chars(item)?);
            }
            Some(all)
        }
        ClassSetItem::Unicode(_) | ClassSetItem::Bracketed(_) => None,
    }
}

/// As bytes, such a class has ASCII's meaning. A negated one has every other character too.
fn named_chars(item: &ClassSetItem) -> Option<ClassUnicode> {
    let ast = Ast::class_bracketed(ast::ClassBracketed {
        span: *item.span(),
        negated: false,
        kind: ClassSet::Item(item.clone()),
    });
    let mut translator = TranslatorBuilder::new().unicode(false).utf8(false).build();
    let HirKind::Class(Class::Bytes(bytes)) = translator.translate("", &ast).ok()?.into_kind()
    else {
        return None;
    };
    let widen = |byte: u8| {
        if byte.is_ascii() {
            char::from(byte)
        } else {
            char::MAX
        }
    };
    let ranges = bytes
        .iter()
        .map(|it| ClassUnicodeRange::new(it.start().into(), widen(it.end())));
    Some(ClassUnicode::new(ranges))
}

fn bounds(kind: &RepetitionKind) -> (u32, Option<u32>) {
    match *kind {
        RepetitionKind::ZeroOrOne => (0, Some(1)),
        RepetitionKind::ZeroOrMore => (0, None),
        RepetitionKind::OneOrMore => (1, None),
        RepetitionKind::Range(ast::RepetitionRange::Exactly(count)) => (count, Some(count)),
        RepetitionKind::Range(ast::RepetitionRange::AtLeast(min)) => (min, None),
        RepetitionKind::Range(ast::RepetitionRange::Bounded(min, max)) => (min, Some(max)),
    }
}
