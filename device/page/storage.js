// The page's storage, and what only a page of the right origin can do.

/**
 * @template T
 * @param {string} type
 * @param {(storage: Storage) => T} use
 * @param {string} code
 */
function withStorage(type, use, code) {
  try {
    return use(type === 'session' ? sessionStorage : localStorage);
  } catch (error) {
    return problem(
      code,
      `the page's storage refused (${error}); open a page of the site, or make room`,
    );
  }
}

/** @param {{type?: string, key?: string}} params */
function readStorage({ type = 'local', key }) {
  return withStorage(
    type,
    (storage) => {
      const keys = Array.from({ length: storage.length }, (_, index) => storage.key(index) ?? '');
      const entries = keys
        .filter((it) => key === undefined || it === key)
        .map((it) => [it, storage.getItem(it)]);
      return { type, entries: Object.fromEntries(entries), count: entries.length };
    },
    'EVAL_ERROR',
  );
}

/** @param {{type?: string, key: string, value: string}} params */
function writeStorage({ type = 'local', key, value }) {
  return fillStorage(type, { [key]: value });
}

/**
 * @param {string} type
 * @param {Record<string, string>} entries
 */
function fillStorage(type, entries) {
  return withStorage(
    type,
    (storage) => {
      for (const [key, value] of Object.entries(entries)) storage.setItem(key, value);
      return {};
    },
    'STORAGE_WRITE_FAILED',
  );
}

/** @param {{type?: string}} params */
function clearStorage({ type = 'both' }) {
  const types = type === 'both' ? ['local', 'session'] : [type];
  const refusals = types.map((each) =>
    withStorage(each, (storage) => storage.clear(), 'STORAGE_WRITE_FAILED'),
  );
  return refusals.find(Boolean) ?? { cleared: type };
}

async function readClipboard() {
  const types = (await navigator.clipboard.read()).flatMap((item) => item.types);
  return {
    text: await navigator.clipboard.readText(),
    hasImage: types.some((type) => type.startsWith('image/')),
  };
}

/** @param {string} text */
async function writeClipboard(text) {
  await navigator.clipboard.writeText(text);
  return {};
}

/** @param {string} href */
function saveAddress(href) {
  Object.assign(document.createElement('a'), { href, download: '' }).click();
  return null;
}
