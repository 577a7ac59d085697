//! Models with tools, their computers, coding agents, tasks on code, checkpoints and budgets.

mod tool_loop;
