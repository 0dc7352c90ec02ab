// Turns the value of an operator's script into JSON. Unlike the other files, this one runs in the
// page's own world.

/**
 * Whatever JSON lacks becomes an object whose `$type` says what it is.
 * @this {unknown}
 * @returns {string}
 */
function valueAsJson() {
  const MAX_DEPTH = 50;
  const MAX_HTML_CHARS = 2048;
  /** @type {unknown[]} */
  const path = [];
  /** @type {($type: string, value?: unknown) => object} */
  const tagged = ($type, value) => ({ $type, value });
  /** @type {(object: object) => object} */
  const properties = (object) => {
    const defined = Object.entries(object).filter(([, value]) => value !== undefined);
    return Object.fromEntries(defined.map(([key, value]) => [key, convert(value)]));
  };

  /**
   * Kinds are known by their tags, which `instanceof` could not tell for a value from another
   * frame.
   * @param {any} object
   * @returns {unknown}
   */
  const convertObject = (object) => {
    if (Array.isArray(object)) return Array.from(object, convert);
    if (object.window === object) return tagged('Window');
    const kind = Object.prototype.toString.call(object).slice('[object '.length, -1);
    if (kind === 'Object') return properties(object);
    if (kind === 'Error' || kind === 'DOMException') {
      return tagged('Error', {
        name: object.name,
        message: object.message,
        ...properties(object),
        stack: object.stack,
      });
    }
    if (kind === 'Date')
      return tagged(kind, Number.isNaN(object.getTime()) ? 'Invalid Date' : object.toISOString());
    if (kind === 'RegExp') return tagged(kind, String(object));
    if (kind === 'ArrayBuffer') return tagged(kind, [...new Uint8Array(object)]);
    if (['Boolean', 'Number', 'String'].includes(kind)) return convert(object.valueOf());
    if (typeof object.nodeType === 'number')
      return tagged(kind, (object.outerHTML ?? object.nodeValue)?.slice(0, MAX_HTML_CHARS));
    if (typeof object.toJSON === 'function') return tagged(kind, convert(object.toJSON()));
    // A generator would be used up, and might never end.
    if (Symbol.iterator in object && kind !== 'Generator')
      return tagged(kind, Array.from(object, convert));
    // The browser's own objects keep their facts in their prototypes. Going into those of them that
    // are objects would lead to the whole window.
    /** @type {Record<string, unknown>} */
    const facts = {};
    for (const key in object) {
      const value = object[key];
      if (typeof value === 'function' || value === undefined) continue;
      facts[key] =
        Object.hasOwn(object, key) || typeof value !== 'object' || value === null
          ? convert(value)
          : tagged(value.constructor?.name ?? 'Object');
    }
    return tagged(kind, facts);
  };

  /**
   * @param {any} value
   * @returns {unknown}
   */
  const convert = (value) => {
    if (value === null || typeof value === 'boolean' || Number.isFinite(value)) return value;
    if (typeof value === 'string') return value.toWellFormed();
    if (value === undefined) return tagged('undefined');
    if (typeof value === 'function') return tagged('function', value.name);
    if (typeof value !== 'object') return tagged(typeof value, String(value));
    if (path.includes(value)) return tagged('circular');
    if (path.length >= MAX_DEPTH)
      throw new RangeError(`the value is more than ${MAX_DEPTH} levels deep`);
    path.push(value);
    const converted = convertObject(value);
    path.pop();
    return converted;
  };

  return JSON.stringify(convert(this));
}
