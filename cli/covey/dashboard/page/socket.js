// The page's one socket. Its first message is the link's token, or after a reload, the key that that bought.

const REFUSED = 4001;
const handlers = new Map();
let socket;
let last = 0;

export function connect(token, ended) {
  return new Promise((resolve) => {
    socket = new WebSocket(`ws://${location.host}/socket`);
    socket.onopen = () => socket.send(token ?? sessionStorage.key_of_dashboard ?? "");
    socket.onclose = ({ code }) => ended(code === REFUSED);
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.key) resolve((sessionStorage.key_of_dashboard = message.key));
      else handlers.get(message.id)?.(message);
    };
  });
}

/** Calls back with each answer, until the signal aborts. */
export function watch(request, signal, answered, failed) {
  const id = ++last;
  handlers.set(id, (message) => ("error" in message ? failed(message.error) : answered(message.value)));
  socket.send(JSON.stringify({ id, ...request }));
  signal.addEventListener("abort", () => {
    handlers.delete(id);
    socket.send(JSON.stringify({ id, ask: "cancel" }));
  });
}

export function ask(request) {
  const over = new AbortController();
  return new Promise((resolve, reject) => watch(request, over.signal, resolve, reject)).finally(() => over.abort());
}
