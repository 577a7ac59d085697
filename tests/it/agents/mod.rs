//! Models with tools, their computers, coding agents, tasks on code, checkpoints and budgets.

#[cfg(target_os = "linux")]
mod codex;
mod presets;
#[cfg(target_os = "linux")]
mod real_presets;
mod budgets;
mod routing;
mod tool_loop;
mod watching;
