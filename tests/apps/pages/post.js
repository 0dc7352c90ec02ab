/** Sends the server what the application holds, and then says so on the page. */
export async function post(values) {
  const status = document.querySelector('#status');
  status.textContent = 'Saving changes';
  await fetch('/posted', { method: 'POST', body: JSON.stringify(values) });
  status.textContent = 'All saved';
}

/** A file is given as its name and its text. */
export async function valuesOf(form) {
  const values = {};
  for (const [name, value] of new FormData(form)) {
    values[name] = value instanceof File ? { [value.name]: await value.text() } : value;
  }
  return values;
}
