// The demo shop draws its menu by this script, so only a browser can tell whether the page works.

const basket = [];

for (const bread of ['Sourdough', 'Rye', 'Baguette']) {
  const button = document.createElement('button');
  button.textContent = `Add ${bread}`;
  button.addEventListener('click', () => {
    basket.push(bread);
    document.querySelector('#basket').textContent = `In your basket: ${basket.join(', ')}`;
  });
  const row = document.createElement('li');
  row.append(button);
  document.querySelector('#menu').append(row);
}
