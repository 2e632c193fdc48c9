//! `extends`: lays a descriptor's TOML over that of its base.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(super) const EXTENDS: &str = "extends";
pub(super) const MAX_BASES: usize = 16;

/// Where a table stands in a descriptor.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    Tables,
    Table,
    /// Its members are value specifications.
    Specs,
    Spec,
    Other,
}

impl Place {
    fn of_member(self, key: &str) -> Self {
        match (self, key) {
            (Self::Root, "table") => Self::Tables,
            (Self::Tables, _) => Self::Table,
            (Self::Table, "fields") | (Self::Spec, "match" | "create") => Self::Specs,
            (Self::Specs, _) => Self::Spec,
            _ => Self::Other,
        }
    }
}

/// The name of the descriptor that a text extends, and where that is said.
pub(super) fn base_of(text: &str) -> Option<Spanned<String>> {
    let root = DeTable::parse(text.contains(EXTENDS).then_some(text)?).ok()?;
    let base = root.get_ref().get(EXTENDS)?;
    Some(Spanned::new(base.span(), base.get_ref().as_str()?.into()))
}

pub(super) fn overlay<'a>(mut base: DeTable<'a>, own: DeTable<'a>) -> DeTable<'a> {
    overlay_table(&mut base, own, Place::Root);
    base
}

fn overlay_table<'a>(base: &mut DeTable<'a>, own: DeTable<'a>, place: Place) {
    for (key, value) in own {
        let is_removal = matches!(place, Place::Tables | Place::Specs) && value.get_ref().as_bool() == Some(false);
        let name: &str = key.get_ref();
        if !base.contains_key(name) {
            base.insert(key, value);
        } else if is_removal {
            *base = std::mem::take(base).into_iter().filter(|(other, _)| *other != key).collect();
        } else {
            let member_place = place.of_member(name);
            let is_rules = name == "rules" && member_place == Place::Other;
            // The member keeps its position, and takes the line of its last mention.
            let replace = |(old_key, old): (Spanned<_>, _)| match old_key == key {
                true => (key.clone(), overlay_value(old, value.clone(), member_place, is_rules)),
                false => (old_key, old),
            };
            *base = std::mem::take(base).into_iter().map(replace).collect();
        }
    }
}

fn overlay_value<'a>(
    base: Spanned<DeValue<'a>>,
    own: Spanned<DeValue<'a>>,
    place: Place,
    is_rules: bool,
) -> Spanned<DeValue<'a>> {
    let span = own.span();
    // A reference has no `from`, so neither it nor a path can add to the other.
    let changes_kind = is_reference(base.get_ref()) != is_reference(own.get_ref())
        && (is_reference(own.get_ref()) || !own.get_ref().is_table());
    let (base, own) = match place {
        Place::Spec if changes_kind => return own,
        Place::Spec => (long_form(base), long_form(own)),
        _ if is_rules => (as_array(base), as_array(own)),
        _ => (base.into_inner(), own.into_inner()),
    };
    let value = match (base, own) {
        (DeValue::Table(mut base), DeValue::Table(own)) => {
            overlay_table(&mut base, own, place);
            DeValue::Table(base)
        }
        (DeValue::Array(base), DeValue::Array(own)) if is_rules => {
            DeValue::Array(base.into_iter().chain(own).collect())
        }
        (_, own) => own,
    };
    Spanned::new(span, value)
}

fn is_reference(spec: &DeValue<'_>) -> bool {
    spec.get("lookup").or(spec.get("ref")).is_some()
}

/// A single rule needs no brackets.
fn as_array(rules: Spanned<DeValue<'_>>) -> DeValue<'_> {
    if rules.get_ref().is_table() { DeValue::Array([rules].into_iter().collect()) } else { rules.into_inner() }
}

/// `"path"` as `{ from = "path" }`.
fn long_form(spec: Spanned<DeValue<'_>>) -> DeValue<'_> {
    if spec.get_ref().is_table() {
        return spec.into_inner();
    }
    DeValue::Table([(Spanned::new(spec.span(), "from".into()), spec)].into_iter().collect())
}
