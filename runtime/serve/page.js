// The chat page. All text goes in as text nodes, so nothing that a model or a user writes can become markup.
"use strict";

const byId = (id) => document.getElementById(id);
let turns = [];
let running = null; // It can abort the reply that is arriving.

function showStatus(text, isError = false) {
  byId("status").textContent = text;
  byId("status").className = isError ? "error" : "";
}

function addElement(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function addMessage(role, text) {
  const article = addElement(byId("log"), "article", text);
  article.className = role;
  article.scrollIntoView();
  return article;
}

async function call(path, options = {}) {
  const key = byId("key").value;
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: "Bearer " + key }) };
  const response = await fetch(path, { ...options, headers });
  if (response.status === 401) byId("settings").open = true;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    const events = (rest + part.value).split("\n\n");
    rest = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
  throw new Error("The connection was lost.");
}

async function streamReply(messages, reasoning, content) {
  const temperature = byId("temperature").valueAsNumber;
  const body = JSON.stringify({ messages, temperature, stream: true, stream_options: { include_usage: true } });
  const response = await call("v1/chat/completions", { method: "POST", body, signal: running.signal });
  const log = byId("log");
  let note = "";
  for await (const event of eventsOf(response)) {
    const { delta = {}, finish_reason: reason } = event.choices[0] ?? {};
    const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    if (delta.reasoning_content) reasoning.hidden = false;
    reasoning.append(delta.reasoning_content ?? "");
    content.append(delta.content ?? "");
    if (follows) log.scrollTop = log.scrollHeight;
    if (reason === "length") note = " The context is full; start a new chat.";
    if (event.usage) showStatus(event.usage.total_tokens + " tokens in all." + note);
  }
}

async function send(text) {
  const own = turns;
  const question = { role: "user", content: text };
  const system = byId("system").value;
  const articles = [addMessage("user", text), addMessage("assistant", "")];
  const reasoning = addElement(articles[1], "details");
  addElement(reasoning, "summary", "Reasoning");
  reasoning.hidden = true;
  const content = addElement(articles[1], "div");

  running = new AbortController();
  byId("send").textContent = "Stop";
  byId("message").value = "";
  showStatus("");
  try {
    await streamReply([...(system ? [{ role: "system", content: system }] : []), ...own, question], reasoning, content);
  } catch (error) {
    if (error.name !== "AbortError") showStatus(error.message, true);
  }
  running = null;
  byId("send").textContent = "Send";
  if (content.textContent) {
    own.push(question, { role: "assistant", content: content.textContent });
  } else if (own === turns) {
    // The message got no answer, so it goes back into the box.
    for (const article of articles) article.remove();
    byId("message").value = [text, byId("message").value].filter(Boolean).join("\n");
  }
}

async function showModel() {
  try {
    document.title = byId("model").textContent = (await (await call("v1/models")).json()).data[0].id;
    showStatus("");
  } catch (error) {
    showStatus(error.message, true);
  }
}

byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (running) running.abort();
  else if (byId("message").value.trim()) send(byId("message").value);
});
byId("message").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!running) byId("form").requestSubmit();
});
byId("clear").addEventListener("click", () => {
  running?.abort();
  turns = [];
  byId("log").replaceChildren();
  showStatus("");
});
byId("key").addEventListener("change", showModel);
showModel();
