// A blocking script, so that the first paint has the chosen theme. Without a choice, the system's applies.
try {
  document.documentElement.dataset.theme = localStorage.getItem('mesolith.theme') ?? 'system';
} catch {
  document.documentElement.dataset.theme = 'system';
}
