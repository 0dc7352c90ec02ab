import '@shoelace-style/shoelace/dist/themes/light.css';
import '@shoelace-style/shoelace/dist/shoelace.js';

import { post, valuesOf } from './post.js';

const [form, dialog] = [document.querySelector('form'), document.querySelector('sl-dialog')];
form.addEventListener('submit', async (event) => {
  event.preventDefault();
  post(await valuesOf(form));
});
document.querySelector('sl-menu').addEventListener('sl-select', ({ detail }) => {
  if (detail.item.value === 'rename') dialog.show();
});
document
  .querySelector('#save')
  .addEventListener('click', () => post({ pressed: 'the button behind the dialog' }));
dialog.querySelector('sl-button').addEventListener('click', async () => {
  await dialog.hide();
  post({ renamed: dialog.querySelector('sl-input').value });
});
