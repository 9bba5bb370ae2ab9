// The caller's agents, doctor's findings on each, and how to call them.

import { api, inUrl, session, short } from "./api.js";
import {
  badge,
  code,
  count,
  definitions,
  duration,
  fill,
  h,
  heading,
  link,
  notice,
  route,
  shelves,
  stateBadge,
  table,
  totalOf,
  when,
} from "./ui.js";

export const noAgents = () =>
  notice(
    "There are no agents yet.",
    "Serve one with ",
    h("code", {}, "anya2a serve URL"),
    ", or ",
    link("#/personas", "make a persona"),
    ".",
  );

export async function agentsPage({ id }, signal) {
  if (id) return agentPage(await api(`console/api/agents/${inUrl(id)}`, { signal }));
  const { agents, unlisted } = await api("console/api/agents", { signal });
  const lanes = Array(3).fill(Promise.resolve()); // A browser has six connections, and slow agents must leave some.
  const { search, list } = shelves(
    "agents",
    agents,
    (each) => `${each.id} ${each.name} ${each.description} ${each.words}`,
    (agent) => {
      const card = drawCard(h("article.card.stack"), agent, badge("checking…", "plain"));
      const check = () =>
        api(`console/api/agents/${inUrl(agent.id)}`, { signal }).then(
          (report) => drawCard(card, Object.assign(agent, report), health(report), [reason(report), facts(report)]),
          (error) => drawCard(card, agent, badge("not checked", "plain"), h("p.muted", {}, error.message)),
        );
      lanes.push(lanes.shift().then(check));
      return card;
    },
  );
  const failures = Object.entries(unlisted).map(([provider, why]) =>
    h("p.alert", {}, `The agents of ${provider} are missing. ${why} The gateway's stderr has the details.`),
  );
  return [heading("Agents", agents.length > 0 && search), failures, agents.length ? list : noAgents()];
}

/** The links are made once, so that a report which arrives late does not take the focus from them. */
function drawCard(card, agent, state, more) {
  if (!card.firstChild) {
    const name = h("h2", {}, link(route("agents", { id: agent.id })));
    fill(card, h("div.heading", {}, name, h("span")), h("div.stack.grow"), h("div.tools", {}, actions(agent)));
  }
  fill(card.querySelector("h2 a"), agent.name);
  fill(card.querySelector(".heading > span"), state);
  fill(
    card.children[1],
    agent.name !== short(agent.id) && h("code.muted", {}, short(agent.id)),
    h("p.clamp", {}, agent.description),
    more,
  );
  return card;
}

function actions({ id }) {
  const to = (page, text) =>
    h("a.button", { href: route(page, { agent: id }), ariaLabel: `${text}: ${short(id)}` }, text);
  return [to("chat", "Chat"), to("tasks", "Tasks")];
}

function health({ findings, remote }) {
  if (findings.some((each) => each.level === "error")) return badge("down", "bad");
  const warnings = findings.filter((each) => each.level === "warning").length;
  return warnings ? badge(count(warnings, "warning"), "warn") : badge(remote ? "healthy" : "ready", "good");
}

function reason({ findings }) {
  const error = findings.find((each) => each.level === "error");
  return error && h("p.clamp.bad", {}, error.problem);
}

function facts({ remote, dialects, skills, latest }) {
  const spoken = dialects
    .filter((each) => each.speaks !== false)
    .map((each) => each.dialect + (each.speaks ? "" : "?"));
  const names = skills
    .slice(0, 4)
    .map((skill) => skill.name || skill.id)
    .join(", ");
  return definitions({
    Speaks: remote ? spoken.length > 0 && `A2A ${[...new Set(spoken)].join(", ")}` : "every dialect (it runs here)",
    Skills: skills.length > 4 ? `${names} and ${skills.length - 4} more` : names,
    "Last task": latest && [
      stateBadge(latest.state),
      " ",
      link(route("tasks", { id: latest.id }), when(latest.updated)),
    ],
  });
}

function agentPage(agent) {
  const again = h("a.button", { href: location.hash }, "Check again");
  const section = (title, ...children) => h("section.card.stack", {}, h("h2", {}, title), ...children);
  const skills = shelves(
    "skills",
    agent.skills,
    (skill) => [skill.id, skill.name, skill.description, ...(skill.tags ?? [])].join(" "),
    (skill) => drawSkill(agent, skill),
  );
  return [
    heading([agent.name, " ", health(agent)], actions(agent), again),
    h("p", {}, agent.description),
    definitions({
      Id: h("code", {}, short(agent.id)),
      Address: h("code", {}, agent.url),
      Tasks: totalOf(agent),
    }),
    h(
      "div.columns",
      {},
      h(
        "div.stack",
        {},
        section("Doctor", doctor(agent)),
        section(
          "Skills",
          agent.skills.length > 1 && skills.search,
          agent.skills.length ? skills.list : h("p.muted", {}, "It lists none. You can still chat with it."),
        ),
      ),
      section("Call it", snippets(agent)),
    ),
  ];
}

function drawSkill(agent, skill) {
  const examples = (skill.examples ?? [])
    .slice(0, 5)
    .map((say) => h("li", {}, link(route("chat", { agent: agent.id, say }), say)));
  return h(
    "div",
    {},
    h("strong", {}, skill.name || skill.id),
    h("p", {}, skill.description),
    examples.length > 0 && h("ul", {}, examples),
  );
}

function doctor({ remote, dialects, findings, checked }) {
  const speaks = { true: ["yes", "good"], false: ["no", "plain"], null: ["unknown", "warn"] };
  const rows = dialects.map((each) => [
    each.dialect,
    badge(...speaks[each.speaks]),
    each.claimed ? "yes" : "no",
    duration(each.ms),
  ]);
  const tones = { error: "bad", warning: "warn", note: "plain" };
  return [
    findings.map(({ level, problem, fix, operatorFix = fix }) => {
      const advice = h("p.muted", {}, `Fix: ${session.operator ? operatorFix : fix}`);
      return h("div", {}, badge(level, tones[level]), " ", problem, advice);
    }),
    !findings.length &&
      h("p", {}, remote ? "No flaws found." : "It runs in this gateway, which serves it in every dialect."),
    rows.length > 0 && table(["Dialect", "Speaks", "Claims", "Time"], rows),
    h("p.muted", {}, `Checked at ${when(checked)}. No message was sent.`),
  ];
}

/** No text of the agent's own goes into a snippet: only its id and the gateway's address, quoted. */
function snippetsFor({ id, url }) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const curl = (address, body) => {
    const key = session.auth ? ['-H "Authorization: Bearer $ANYA2A_KEY"'] : [];
    return [
      `curl ${quoted(address)}`,
      ...key,
      "-H 'Content-Type: application/json'",
      `-d ${quoted(JSON.stringify(body))}`,
    ].join(" \\\n  ");
  };
  const message = { messageId: "1", role: "ROLE_USER", parts: [{ text: "Hello" }] };
  const settings = [
    "url",
    session.auth && 'auth=anya2a.auth.bearer(env="ANYA2A_KEY")',
    /^http:\/\/(?!(localhost|127\.0\.0\.1|\[::1\])[:/])/.test(url) && "allow_http=True",
  ];
  const server = {
    type: "http",
    url: `${session.url}/mcp`,
    headers: session.auth ? { Authorization: "Bearer YOUR_KEY" } : undefined,
  };
  const keyed = session.auth ? " Put your key in the variable ANYA2A_KEY first." : "";
  return {
    curl: [
      `A2A 1.0. The same address takes every older version too.${keyed}`,
      curl(url, { jsonrpc: "2.0", id: 1, method: "SendMessage", params: { message } }),
    ],
    Python: [
      `With the anya2a package.${keyed}`,
      `import anya2a\n\nurl = ${JSON.stringify(url)}\n` +
        `with anya2a.connect_sync(${settings.filter(Boolean).join(", ")}) as agent:\n` +
        '    print(agent.ask("Hello").text)',
    ],
    "MCP client": [
      `Add this to the client's settings, then have it call send_message with the agent_id ${short(id)}.`,
      JSON.stringify({ mcpServers: { anya2a: server } }, null, 2),
    ],
    "Chat client": [
      `In an OpenAI-style client, set the base URL to ${session.url}/v1 and the model to ${short(id)}.${keyed}`,
      curl(`${session.url}/v1/chat/completions`, { model: short(id), messages: [{ role: "user", content: "Hello" }] }),
    ],
  };
}

function snippets(agent) {
  return Object.entries(snippetsFor(agent)).map(([name, [hint, text]]) =>
    h("div.snippet", {}, h("h3", {}, name), h("p.muted", {}, hint), code(text, `${name} snippet`)),
  );
}
