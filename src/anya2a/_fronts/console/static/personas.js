// The caller's personas, through the gateway's own /api/personas.

import { api } from "./api.js";
import { keep, kept } from "./drafts.js";
import {
  alertLine,
  button,
  code,
  field,
  fill,
  guarded,
  h,
  heading,
  labelOf,
  link,
  nameIn,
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

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** Saves only the fields that were edited, so that a change made elsewhere to another field stays. */
function editor(persona, models, agents) {
  const draftName = `persona ${persona.id ?? "new"}`;
  const draft = kept(draftName);
  // What each field held when its edit began.
  const before = { ...persona, ...draft?.before };
  const shown = { ...persona, ...draft?.edits };
  const alert = alertLine();
  const controls = {
    name: h("input.first", { value: shown.name, required: true, maxLength: 300 }),
    description: h("input", { value: shown.description, maxLength: 2000 }),
    instructions: h("textarea", { value: shown.instructions, rows: 8 }),
    model: select(
      "Model",
      [...new Set([...models, shown.model])].map((each) => [each, each]),
      shown.model,
    ),
    skills: skillsEditor(shown.skills),
    tools: toolsEditor(
      shown.tools,
      agents.filter(({ id }) => id !== `personas/${persona.id}`),
    ),
  };
  const valueOf = (key) => controls[key].read?.() ?? controls[key].value;
  const pick = (keys, value) => Object.fromEntries(keys.map((key) => [key, value(key)]));
  // A field tidies the line ends of the text that it is given, which is no edit.
  const untouched = { ...pick(Object.keys(controls), valueOf), ...draft?.before };
  const edited = () => Object.keys(controls).filter((key) => !same(valueOf(key), untouched[key]));

  function keepDraft() {
    const keys = edited();
    keep(draftName, keys.length ? { edits: pick(keys, valueOf), before: pick(keys, (key) => before[key]) } : null);
  }

  function leave() {
    form.oninput = form.onclick = null;
    keep(draftName, null);
    location.hash = "#/personas";
  }

  /** The user has then seen the other values, so the next save replaces them. */
  async function showConflicts() {
    const now = await api(pathOf(persona.id));
    const clashes = edited().filter((key) => !same(now[key], before[key]) && !same(now[key], valueOf(key)));
    const theirs = (key) => (typeof now[key] === "string" ? now[key] : JSON.stringify(now[key], null, 2));
    fill(
      conflicts,
      clashes.map((key) => code(theirs(key), `Saved ${key}`)),
    );
    for (const key of clashes) before[key] = untouched[key] = now[key];
  }

  async function change(edits) {
    const expected = pick(Object.keys(edits), (key) => before[key]);
    try {
      await api(pathOf(persona.id), { method: "PATCH", body: { ...edits, expected } });
    } catch (error) {
      if (error.status !== 409) throw error;
      await showConflicts();
      throw new Error(`${error.message} What was saved is shown below. Save again to replace it.`);
    }
  }

  const onsubmit = guarded(alert, async () => {
    const edits = pick(edited(), valueOf);
    await (persona.id ? change(edits) : api("api/personas", { body: edits }));
    leave();
  });
  const remove = guarded(alert, async () => {
    if (!confirm(`Delete ${persona.name}? Its tasks stay in the log.`)) return;
    await api(pathOf(persona.id), { method: "DELETE" });
    leave();
  });
  const conflicts = h("div.stack");
  const form = h(
    "form.card.stack.narrow",
    { onsubmit, oninput: keepDraft, onclick: keepDraft },
    h("h1", {}, persona.id ? "Edit persona" : "New persona"),
    draft && h("p.muted", {}, "Your unsaved changes are shown."),
    field("Name", controls.name),
    field("Description", controls.description, "Callers see this on its card."),
    field("Instructions", controls.instructions, "Only the model sees these."),
    field("Model", controls.model),
    controls.skills,
    controls.tools,
    alert,
    conflicts,
    h(
      "div.tools",
      {},
      h("button.primary", {}, "Save"),
      button("Discard changes", leave),
      h("span.grow"),
      persona.id && button("Delete", remove, ".danger"),
    ),
  );
  return form;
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
  const labels = new Map(agents.map((each) => [each.id, labelOf(each)]));
  const nameOf = (id) => labels.get(id) ?? nameIn(agents, id);
  const picker = select("Agent to call", [...labels], agents[0]?.id);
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
