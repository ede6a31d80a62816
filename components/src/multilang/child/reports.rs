//! Passes on a child's log lines and metrics.

use squall_dataplane::Task;

use crate::Value;

pub const ERROR_LEVEL: Value = Value::Int(4);

pub fn measure(task: &Task, name: &str, kind: Option<&str>, value: Value) {
    let json = serde_json::to_value(value).unwrap_or_else(|_| value.to_string().into());
    match (kind, json.as_u64(), json.as_f64()) {
        (None, ..) => task.report_metric(name, json),
        (Some("counter"), Some(count), _) => task.counter(name).add(count),
        (Some("gauge"), _, Some(level)) => task.gauge(name).set(level),
        (Some("histogram"), _, Some(value)) => task.histogram(name).record(value),
        (Some(kind), ..) => task.report_error(format_args!(
            "the {kind} {name:?} cannot take {value:.200}: a counter takes a whole number \
             from 0, and a gauge or a histogram any number"
        )),
    }
}

pub fn log(label: &str, text: Value, level: Value) {
    match level {
        Value::Int(0) => tracing::trace!("{label}: {text}"),
        Value::Int(1) => tracing::debug!("{label}: {text}"),
        Value::Int(3) => tracing::warn!("{label}: {text}"),
        ERROR_LEVEL => tracing::error!("{label}: {text}"),
        _ => tracing::info!("{label}: {text}"),
    }
}
