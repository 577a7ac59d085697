// Light or dark: the system's choice, until the user makes one.

const KEY = "gitcrew.theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? "";
}

export function toggleTheme() {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem(KEY) ?? usual) === "dark" ? "light" : "dark";
  if (next === usual) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  applyTheme();
}
