// The caller's personas, through the gateway's own /api/personas.

import { api, short } from "./api.js";
import {
  alertLine,
  button,
  code,
  field,
  fill,
  guarded,
  h,
  heading,
  link,
  notice,
  route,
  select,
  shelves,
} from "./ui.js";

const MODELS = { models: { local: { baseUrl: "http://127.0.0.1:8080/v1", name: "MODEL_NAME" } } };
const pathOf = (id) => `api/personas/${encodeURIComponent(id)}`;

export async function personasPage({ id }, signal) {
  const { personas, models } = await api("api/personas", { signal });
  if (!models.length) return [heading("Personas"), noModel()];
  if (id) {
    const blank = { name: "", description: "", instructions: "", model: models[0], skills: [], tools: [] };
    const [persona, { agents }] = await Promise.all([
      id === "new" ? blank : api(pathOf(id), { signal }),
      api("console/api/agents", { signal }),
    ]);
    return editor(persona, models, agents);
  }
  personas.sort((one, other) => one.name.localeCompare(other.name));
  const { search, list } = shelves("personas", personas, (each) => `${each.name} ${each.description}`, drawPersona);
  const create = h("a.button.primary", { href: route("personas", { id: "new" }) }, "New persona");
  const empty = notice(
    "You have no personas yet.",
    "A persona is an agent that a language model plays. Choose New persona to make one.",
  );
  return [heading("Personas", personas.length > 0 && search, create), personas.length ? list : empty];
}

function noModel() {
  return h(
    "div.card.stack.narrow",
    {},
    h("h2", {}, "Personas need a model"),
    h("p", {}, "A persona is an agent that a language model plays, and this gateway has no model."),
    h("p", {}, "Name any OpenAI-style server in agents.json:"),
    code(JSON.stringify(MODELS, null, 2), "Config"),
    h(
      "p",
      {},
      "Then install anya2a's ",
      h("code", {}, "openai"),
      " extra, and run ",
      h("code", {}, "anya2a serve"),
      " in that folder.",
    ),
  );
}

function drawPersona({ id, name, description, model }) {
  const to = (text, href) => h("a.button", { href, ariaLabel: `${text}: ${name}` }, text);
  return h(
    "article.card.stack",
    {},
    h("h2", {}, name),
    h("div.stack.grow", {}, h("p.clamp", {}, description), h("p.muted", {}, `Played by ${model}`)),
    h("div.tools", {}, to("Chat", route("chat", { agent: `personas/${id}` })), to("Edit", route("personas", { id }))),
  );
}

function editor(persona, models, agents) {
  const alert = alertLine();
  const name = h("input.first", { value: persona.name, required: true, maxLength: 300 });
  const description = h("input", { value: persona.description, maxLength: 2000 });
  const instructions = h("textarea", { value: persona.instructions, rows: 8 });
  const model = select(
    "Model",
    [...new Set([...models, persona.model])].map((each) => [each, each]),
    persona.model,
  );
  const skills = skillsEditor(persona.skills);
  const tools = toolsEditor(
    persona.tools,
    agents.filter(({ id }) => id !== `personas/${persona.id}`),
  );

  const onsubmit = guarded(alert, async () => {
    const texts = {
      name: name.value,
      description: description.value,
      instructions: instructions.value,
      model: model.value,
    };
    const body = { ...texts, skills: skills.read(), tools: tools.read() };
    await api(persona.id ? pathOf(persona.id) : "api/personas", { method: persona.id ? "PUT" : "POST", body });
    location.hash = "#/personas";
  });
  const remove = guarded(alert, async () => {
    if (!confirm(`Delete ${persona.name}? Its tasks stay in the log.`)) return;
    await api(pathOf(persona.id), { method: "DELETE" });
    location.hash = "#/personas";
  });
  return h(
    "form.card.stack.narrow",
    { onsubmit },
    h("h1", {}, persona.id ? "Edit persona" : "New persona"),
    field("Name", name),
    field("Description", description, "Callers see this on its card."),
    field("Instructions", instructions, "Only the model sees these."),
    field("Model", model),
    skills,
    tools,
    alert,
    h(
      "div.tools",
      {},
      h("button.primary", {}, "Save"),
      link("#/personas", "Back"),
      h("span.grow"),
      persona.id && button("Delete", remove, ".danger"),
    ),
  );
}

function skillsEditor(skills) {
  const rows = h("div.stack");
  const add = (skill) => {
    const input = (key) =>
      h("input.grow", {
        name: key,
        value: skill[key] ?? "",
        placeholder: key,
        ariaLabel: `Skill ${key}`,
        required: key === "id",
      });
    const row = h(
      "div.tools",
      {},
      ["id", "name", "description"].map(input),
      button("Remove", () => row.remove()),
    );
    return rows.appendChild(row);
  };
  skills.forEach(add);
  const element = h(
    "fieldset.stack",
    {},
    h("legend", {}, "Skills on its card"),
    rows,
    button("Add a skill", () => add({}).firstChild.focus()),
  );
  element.read = () =>
    [...rows.children].map((row) =>
      Object.fromEntries([...row.querySelectorAll("input")].map((each) => [each.name, each.value])),
    );
  return element;
}

function toolsEditor(ids, agents) {
  const chosen = new Set(ids);
  const list = h("div.tools");
  const nameOf = (id) => agents.find((each) => each.id === id)?.name ?? short(id);
  const picker = select(
    "Agent to call",
    agents.map(({ id, name }) => [id, name]),
    agents[0]?.id,
  );
  const draw = () =>
    fill(
      list,
      [...chosen].map((id) =>
        Object.assign(
          button(`${nameOf(id)} ✕`, () => draw(chosen.delete(id))),
          { ariaLabel: `Remove ${nameOf(id)}` },
        ),
      ),
    );
  const add = agents.length
    ? [picker, button("Add agent", () => draw(chosen.add(picker.value)))]
    : h("span.muted", {}, "You have no other agents.");
  const element = h("fieldset.stack", {}, h("legend", {}, "Agents it may call"), draw(), h("div.tools", {}, add));
  element.read = () => [...chosen];
  return element;
}
