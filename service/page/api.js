// The server's HTTP calls, and the token that they and the sockets need.

const KEY = "lipwise-token";

export const token = () => sessionStorage.getItem(KEY) ?? undefined;
export const setToken = (value) => sessionStorage.setItem(KEY, value);

const linked = new URLSearchParams(location.hash.slice(1)).get("token");
if (linked) {
  setToken(linked);
  history.replaceState(null, "", location.pathname);
}

/** Resolves to the reply's JSON, or rejects with `{status, message}`. */
export async function call(path, options = {}) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  const response = await fetch(`v1/${path}`, { ...options, headers });
  const body = await response.json().catch(() => ({}));
  if (response.ok) return body;
  throw { status: response.status, message: body.message ?? response.statusText };
}
