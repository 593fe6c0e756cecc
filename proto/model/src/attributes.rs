//! What an agent says about itself: the `--attributes` flag.

use std::str::FromStr;

use mesolith_wire::v1::{self, value::Type};

use crate::{Invalid, Ranges, invalid::refuse, quoted};

/// Named numbers, ranges and texts that offers carry, in their given order. A name may occur several times.
///
/// ```
/// let attributes: mesolith_model::Attributes = "rack:r1;level:3".parse()?;
/// assert_eq!(attributes.as_wire()[1].scalar.unwrap().value, 3.0);
/// # Ok::<(), mesolith_model::Invalid>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes(Vec<v1::Attribute>);

impl Attributes {
    /// Reads messages, each of which must have a name and the value of its type.
    pub fn from_wire(list: Vec<v1::Attribute>) -> Result<Self, Invalid> {
        for attribute in &list {
            let complete = match attribute.r#type() {
                Type::Scalar => attribute.scalar.is_some_and(|scalar| scalar.value.is_finite()),
                Type::Ranges => attribute.ranges.as_ref().is_some_and(|ranges| Ranges::from_wire(ranges).is_ok()),
                Type::Text => attribute.text.is_some(),
                Type::Set => false,
            };
            if attribute.name.is_empty() || !complete {
                refuse!("the attribute {} needs a name, and a number, ranges or text", quoted(&attribute.name));
            }
        }
        Ok(Self(list))
    }

    /// The attributes as messages.
    pub fn as_wire(&self) -> &[v1::Attribute] {
        &self.0
    }
}

impl FromStr for Attributes {
    type Err = Invalid;

    /// Reads `name:value` pairs that are separated by `;` or line ends.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.starts_with(['[', '{']) {
            refuse!("attributes have no JSON form: write name:value pairs, such as rack:r1;level:3");
        }
        let pairs = text.split([';', '\n', '\r']).map(str::trim).filter(|pair| !pair.is_empty());
        pairs.map(|pair| parse(pair).map_err(|fault| fault.within(quoted(pair)))).collect::<Result<_, _>>().map(Self)
    }
}

fn parse(pair: &str) -> Result<v1::Attribute, Invalid> {
    let (name, value) = pair.split_once(':').unwrap_or_default();
    // Frameworks' constraints were written against values from which Mesos had removed every space.
    let value: String = value.split_whitespace().collect();
    if name.is_empty() || value.is_empty() {
        refuse!("expected a name and a value, such as rack:r1");
    }
    let mut attribute = v1::Attribute { name: name.trim().into(), ..Default::default() };
    let number = value.parse::<f64>().ok().filter(|number| number.is_finite() && number.is_sign_positive());
    if let Some(value) = number {
        attribute.set_type(Type::Scalar);
        attribute.scalar = Some(v1::value::Scalar { value });
    } else if value.starts_with('[') {
        attribute.set_type(Type::Ranges);
        attribute.ranges = Some(value.parse::<Ranges>()?.to_wire());
    } else if value.starts_with('{') {
        refuse!("an attribute cannot be a set: give the name once for each value");
    } else {
        attribute.set_type(Type::Text);
        attribute.text = Some(v1::value::Text { value });
    }
    Ok(attribute)
}
