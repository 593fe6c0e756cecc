//! Writes a static table and an `impl Wire` for every message. `src/schema.rs` defines what a table is.

use std::collections::{BTreeMap, BTreeSet};

use heck::{ToSnakeCase, ToUpperCamelCase};
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorSet};

/// A set of fields is a `u64`.
const MAX_FIELDS: usize = u64::BITS as usize;

/// Every type, by its full name with a leading dot, as fields refer to it.
#[derive(Default)]
struct Types<'a> {
    messages: BTreeMap<String, &'a DescriptorProto>,
    map_entries: BTreeMap<String, &'a DescriptorProto>,
    enums: BTreeMap<String, &'a EnumDescriptorProto>,
}

pub fn generate(files: &FileDescriptorSet) -> Result<String, String> {
    let mut types = Types::default();
    for file in &files.file {
        types.collect(&format!(".{}", file.package()), &file.message_type, &file.enum_type);
    }
    let messages = types.messages.values().chain(types.map_entries.values());
    let used: BTreeSet<_> = messages.flat_map(|message| &message.field).map(|field| field.type_name()).collect();
    let enums = types.enums.iter().filter(|(name, _)| used.contains(name.as_str()));
    let mut code: String = enums.map(|(name, enumeration)| enum_table(name, enumeration)).collect();
    for (name, message) in &types.messages {
        code += &types.message_table(name, message).map_err(|cause| format!("{}: {cause}", &name[1..]))?;
    }
    let calls: String = types.messages.keys().map(|name| format!("$check::<{}>();\n", rust_path(name))).collect();
    code += &format!("#[cfg(test)]\nmacro_rules! for_each_message {{ ($check:ident) => {{ {calls} }} }}\n");
    Ok(code)
}

impl<'a> Types<'a> {
    fn collect(&mut self, scope: &str, messages: &'a [DescriptorProto], enums: &'a [EnumDescriptorProto]) {
        self.enums.extend(enums.iter().map(|enumeration| (format!("{scope}.{}", enumeration.name()), enumeration)));
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.collect(&name, &message.nested_type, &message.enum_type);
            let is_entry = message.options.as_ref().is_some_and(|options| options.map_entry());
            if is_entry { &mut self.map_entries } else { &mut self.messages }.insert(name, message);
        }
    }

    fn message_table(&self, name: &str, message: &DescriptorProto) -> Result<String, String> {
        let mut fields: Vec<_> = message.field.iter().collect();
        if fields.len() > MAX_FIELDS {
            return Err(format!("more than {MAX_FIELDS} fields are not supported"));
        }
        fields.sort_by_key(|field| field.number());
        let rows: Result<String, _> = fields
            .iter()
            .map(|field| self.field_row(field, &fields).map_err(|cause| format!("{}: {cause}", field.name())))
            .collect();
        let required = mask(&fields, |field| field.label() == Label::Required);
        let defaulted = mask(&fields, |field| json_default(field).is_some());
        let (table, path) = (table_name(name), rust_path(name));
        Ok(format!(
            "static {table}: MessageSchema = MessageSchema {{\n\
             name: {:?}, size: size_of::<{path}>(), required: {required}, defaulted: {defaulted}, fields: &[\n{}] }};\n\
             impl crate::Wire for {path} {{ fn schema() -> &'static MessageSchema {{ &{table} }} }}\n",
            &name[1..],
            rows?,
        ))
    }

    fn field_row(&self, field: &FieldDescriptorProto, siblings: &[&FieldDescriptorProto]) -> Result<String, String> {
        let (shape, kind) = match self.map_entries.get(field.type_name()).map(|entry| &entry.field[..]) {
            Some([key, value]) if key.r#type() == Type::String && value.r#type() != Type::Enum => ("Map", kind(value)?),
            Some(_) => return Err("maps of enums, and keys other than strings, are not supported".into()),
            None if field.label() == Label::Repeated => ("List", kind(field)?),
            None => ("Single", kind(field)?),
        };
        let rivals = mask(siblings, |other| {
            other.oneof_index.is_some() && other.oneof_index == field.oneof_index && other.number != field.number
        });
        Ok(format!(
            "Field {{ name: {:?}, number: {}, shape: Shape::{shape}, kind: Kind::{kind}, rivals: {rivals}, \
             default: {:?} }},\n",
            field.name(),
            field.number(),
            json_default(field),
        ))
    }
}

fn enum_table(name: &str, enumeration: &EnumDescriptorProto) -> String {
    let values: Vec<_> = enumeration.value.iter().map(|value| (value.name(), value.number())).collect();
    format!("static {}: EnumSchema = EnumSchema {{ values: &{values:?} }};\n", table_name(name))
}

fn kind(field: &FieldDescriptorProto) -> Result<String, String> {
    use Type::{Bool, Bytes, Double, Enum, Int32, Int64, Message, Uint32, Uint64};
    match field.r#type() {
        kind @ (Bool | Bytes | Double | Int32 | Int64 | Type::String | Uint32 | Uint64) => Ok(format!("{kind:?}")),
        kind @ (Enum | Message) => Ok(format!("{kind:?}(&{})", table_name(field.type_name()))),
        kind => Err(format!("{} is not supported", kind.as_str_name())),
    }
}

fn mask(fields: &[&FieldDescriptorProto], test: impl Fn(&FieldDescriptorProto) -> bool) -> u64 {
    fields.iter().enumerate().filter(|(_, field)| test(field)).map(|(index, _)| 1 << index).sum()
}

/// What JSON output holds when the field is unset.
fn json_default(field: &FieldDescriptorProto) -> Option<String> {
    let deprecated = field.options.as_ref().is_some_and(|options| options.deprecated());
    let text = field.default_value.as_ref().filter(|_| !deprecated)?;
    Some(match field.r#type() {
        Type::String | Type::Enum => format!("{text:?}"),
        Type::Double if !text.contains(['.', 'e']) => format!("{text}.0"),
        _ => text.clone(),
    })
}

fn table_name(name: &str) -> String {
    name[1..].split('.').map(|part| part.to_snake_case().to_uppercase()).collect::<Vec<_>>().join("__")
}

/// Where prost puts the message's struct.
fn rust_path(name: &str) -> String {
    let (scope, message) = name.rsplit_once('.').unwrap_or(("", name));
    let modules: String = scope.split('.').skip(1).map(|part| format!("r#{}::", part.to_snake_case())).collect();
    format!("crate::generated::{modules}{}", message.to_upper_camel_case())
}
