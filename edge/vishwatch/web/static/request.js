const TIMEOUT_MS = 8000;

// POSTs if there is a body. An error has the response's `status`, which is undefined if none came.
export async function requestApi(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const controller = new AbortController();
  setTimeout(() => controller.abort(), TIMEOUT_MS);
  const response = await fetch(`api/${path}`, { ...post, signal: controller.signal });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

export const describeError = (error) => (error.status ? `${error.message}.` : "vishwatch did not answer.");
