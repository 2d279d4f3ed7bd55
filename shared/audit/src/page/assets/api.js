// Asks the server, and gives up on one that hangs.

/** The server refuses the token, or wants one. */
export class Unauthorized extends Error {}

/** @type {(error: unknown) => string} */
export const wording = (error) =>
  error instanceof TypeError || error instanceof DOMException
    ? "loadline ui does not answer"
    : error instanceof Error
      ? error.message
      : String(error);

/**
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} fields
 * @param {AbortSignal} signal
 * @param {number} patience In milliseconds.
 * @returns {Promise<any>}
 */
export async function ask(path, fields, signal, patience) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path}?${query(fields)}`, {
    signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
  });
  if (response.status === 401) throw new Unauthorized(token ? "That token is not right." : "");
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * The fields that have a value.
 * @param {Record<string, string | number | null | undefined>} fields
 * @returns {URLSearchParams}
 */
export function query(fields) {
  return new URLSearchParams(Object.entries(fields).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));
}
