//! Reads `google.protobuf.Struct` in place, because claims are looked up on the request path.

pub mod encode;

/// A field's payload on the wire.
#[derive(Clone, Copy)]
enum Payload<'a> {
    Varint(u64),
    Fixed(&'a [u8]),
    Bytes(&'a [u8]),
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, Payload<'a>)> {
    let tag = take_varint(bytes)?;
    let payload = match tag & 7 {
        0 => Payload::Varint(take_varint(bytes)?),
        1 => Payload::Fixed(bytes.split_off(..8)?),
        2 => {
            let length = usize::try_from(take_varint(bytes)?).ok()?;
            Payload::Bytes(bytes.split_off(..length)?)
        }
        5 => Payload::Fixed(bytes.split_off(..4)?),
        _ => return None,
    };
    Some((tag >> 3, payload))
}

/// A serialized message. Reading ends at the first malformed field.
#[derive(Clone, Copy)]
pub struct Message<'a>(pub &'a [u8]);

impl<'a> Message<'a> {
    pub fn is_well_formed(mut self) -> bool {
        while !self.0.is_empty() {
            if take_field(&mut self.0).is_none() {
                return false;
            }
        }
        true
    }

    /// Each string, bytes or message that has this field number.
    pub fn field(self, number: u64) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = self.0;
        std::iter::from_fn(move || take_field(&mut rest)).filter_map(move |field| match field {
            (found, Payload::Bytes(bytes)) if found == number => Some(bytes),
            _ => None,
        })
    }

    pub fn double(mut self, number: u64) -> Option<f64> {
        std::iter::from_fn(|| take_field(&mut self.0)).find_map(|field| match field {
            (found, Payload::Fixed(bytes)) if found == number => {
                bytes.try_into().ok().map(f64::from_le_bytes)
            }
            _ => None,
        })
    }

    /// The keys and values of the map in field 1, as in a `Struct` and in Envoy's `Metadata`.
    pub fn entries(self) -> impl Iterator<Item = (&'a [u8], Self)> {
        self.field(1).map(|entry| {
            let part = |number| Self(entry).field(number).next().unwrap_or_default();
            (part(1), Self(part(2)))
        })
    }

    /// The items of a `ListValue`.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.field(1).map(Self)
    }

    /// Reads a `google.protobuf.Value`.
    pub fn value(mut self) -> Option<Value<'a>> {
        Some(match take_field(&mut self.0)? {
            (1, Payload::Varint(_)) => Value::Null,
            (2, Payload::Fixed(bytes)) => Value::Number(f64::from_le_bytes(bytes.try_into().ok()?)),
            (3, Payload::Bytes(text)) => Value::Text(text),
            (4, Payload::Varint(flag)) => Value::Bool(flag != 0),
            (5, Payload::Bytes(fields)) => Value::Struct(Self(fields)),
            (6, Payload::Bytes(items)) => Value::List(Self(items)),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Null,
    Number(f64),
    Text(&'a [u8]),
    Bool(bool),
    Struct(Message<'a>),
    List(Message<'a>),
}
