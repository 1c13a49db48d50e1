//! TensorBoard's event records: the few fields of `event.proto` that scalars need.

use std::time::SystemTime;

use priorwise_core::Scalars;
use prost::Message;

#[derive(Clone, PartialEq, Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Clone, PartialEq, Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    value: Vec<Value>,
}

#[derive(Clone, PartialEq, Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    // Optional, so that a zero is written too.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

/// The record that opens an event file.
pub(crate) fn header() -> Vec<u8> {
    record(&Event { file_version: Some("brain.Event:2".into()), ..event_now() })
}

/// The record of one iteration's figures.
pub(crate) fn scalars(step: usize, scalars: &Scalars) -> Vec<u8> {
    record(&scalar_event(step, scalars))
}

fn scalar_event(step: usize, scalars: &Scalars) -> Event {
    let value =
        |&(tag, value): &(&str, f64)| Value { tag: tag.into(), simple_value: Some(value as f32) };
    let summary = Some(Summary { value: scalars.iter().map(value).collect() });
    Event { step: step as i64, summary, ..event_now() }
}

fn event_now() -> Event {
    let wall_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    Event { wall_time, ..Event::default() }
}

/// TFRecord framing: the length and the payload, each followed by its masked CRC-32C.
fn record(event: &Event) -> Vec<u8> {
    let masked = |bytes: &[u8]| {
        crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
    };
    let payload = event.encode_to_vec();
    let length = (payload.len() as u64).to_le_bytes();
    [&length[..], &masked(&length), &payload, &masked(&payload)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_has_the_bytes_that_tensorboard_writes() {
        let expected = "220000000000000078113dfd09000000000000f83f10ac022a\
            140a080a016115000000000a080a0162150000204033d028d0";
        let bytes =
            record(&Event { wall_time: 1.5, ..scalar_event(300, &vec![("a", 0.0), ("b", 2.5)]) });
        assert_eq!(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), expected);
    }
}
