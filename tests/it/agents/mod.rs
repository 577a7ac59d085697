//! Models with tools, their computers, coding agents, tasks on code, checkpoints and budgets.

#[cfg(target_os = "linux")]
mod allow_hosts;
mod budgets;
mod checks;
mod code;
mod code_branch;
mod code_checkout;
mod code_guards;
mod code_import;
mod code_merge;
mod code_merge_base;
mod code_morning;
mod code_private;
mod code_setup;
pub(crate) mod code_shop;
#[cfg(target_os = "linux")]
mod code_tutorial;
#[cfg(target_os = "linux")]
mod codex;
#[cfg(target_os = "linux")]
mod computers;
mod gateway;
mod mcp;
mod money;
mod presets;
#[cfg(target_os = "linux")]
mod provider_replies;
#[cfg(target_os = "linux")]
mod real_presets;
mod review;
mod routing;
mod tool_loop;
mod watching;
mod web;
