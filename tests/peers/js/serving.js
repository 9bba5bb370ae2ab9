// A loopback port for an agent. `mount(app, url)` gets the URL that the card should name.
import express from "express";

export function serve(mount) {
  const app = express();
  const server = app.listen(0, "127.0.0.1", () => {
    const own = `http://127.0.0.1:${server.address().port}`;
    mount(app, process.env.PUBLIC_URL ?? `${own}/`);
    console.log(`listening on ${own}`);
  });
}
