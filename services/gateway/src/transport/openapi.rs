//! The OpenAPI document, made from the routes and the protos.

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};

use super::schema;
use crate::routes::{self, Route};

pub fn document() -> Value {
    let mut paths = json!({});
    for route in routes::all() {
        // Of several methods with one REST form, the first serves it.
        let place = &mut paths[route.path().replace("{*", "{")][route.method().as_str().to_lowercase()];
        if place.is_null() {
            *place = operation(route);
        }
    }
    let mut schemas: Map<_, _> =
        schema::messages().map(|message| (message.full_name().to_owned(), object(&message))).collect();
    let text = json!({"type": "string"});
    schemas.insert(
        "Error".into(),
        json!({"type": "object", "properties": {"error": text, "message": text, "code": {"type": "integer"}}}),
    );
    json!({
        "openapi": "3.0.3",
        "info": {"title": "Swell", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
    })
}

fn operation(route: &Route) -> Value {
    let method = route.descriptor();
    let input = method.input();
    let content = |schema: Value| json!({"application/json": {"schema": schema}});
    let in_path = |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}});
    let in_query = input.fields().filter(|field| {
        let is_taken = route.body.is_some_and(|body| body == "*" || body == field.name())
            || route.parameters().any(|name| name == field.name());
        !is_taken && field.kind().as_message().is_none()
    });
    let in_query = in_query.map(|field| json!({"name": field.name(), "in": "query", "schema": property(&field)}));
    let mut answer = reference(method.output().full_name());
    if method.is_server_streaming() {
        answer = json!({"type": "object", "description": "One a line", "properties": {"result": answer}});
    }
    let mut operation = json!({
        "tags": [method.parent_service().name()],
        "summary": method.name(),
        "x-grpc-method": route.rpc,
        "parameters": route.parameters().map(in_path).chain(in_query).collect::<Vec<_>>(),
        "responses": {
            "200": {"description": "Done", "content": content(answer)},
            "default": {"description": "Refused", "content": content(reference("Error"))},
        },
    });
    if let Some(body) = route.body {
        let schema =
            input.get_field_by_name(body).map_or_else(|| reference(input.full_name()), |field| property(&field));
        operation["requestBody"] = json!({"content": content(schema)});
    }
    if route.is_public {
        operation["security"] = json!([]);
    }
    operation
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn object(message: &MessageDescriptor) -> Value {
    match message.name() {
        "Time" => json!({"type": "string", "format": "date-time"}),
        "Json" | "IntOrString" => json!({}),
        _ => {
            let properties: Map<_, _> =
                schema::json_fields(message).iter().map(|field| (field.name().to_owned(), property(field))).collect();
            json!({"type": "object", "properties": properties})
        }
    }
}

fn property(field: &FieldDescriptor) -> Value {
    let one = match schema::element(field) {
        Kind::Message(message) => reference(message.full_name()),
        Kind::Bool => json!({"type": "boolean"}),
        Kind::String => json!({"type": "string"}),
        Kind::Bytes => json!({"type": "string", "format": "byte"}),
        _ => json!({"type": "integer"}),
    };
    if field.is_map() {
        json!({"type": "object", "additionalProperties": one})
    } else if field.is_list() {
        json!({"type": "array", "items": one})
    } else {
        one
    }
}
