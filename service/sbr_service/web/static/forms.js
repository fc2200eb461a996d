// Conditional fields, the game's preview, and submission that keeps what was entered.

const PREVIEW_DELAY_MILLISECONDS = 400;
const DRAFT_KEY = "sbr.draft";
let previewTimer;
let previewController;
let isSubmitting = false;

// A fieldset marked `data-when="field=value|value"` shows, and is sent, only under those choices.
function showSelectedFields() {
  for (const fieldset of document.querySelectorAll("[data-when]")) {
    const [name, values] = fieldset.dataset.when.split("=");
    fieldset.hidden = fieldset.disabled = !values.split("|").includes(fieldset.form.elements[name].value);
  }
}

function cancelPreview() {
  clearTimeout(previewTimer);
  previewController?.abort();
}

function schedulePreview(form) {
  cancelPreview();
  previewTimer = setTimeout(showPreview, PREVIEW_DELAY_MILLISECONDS, form);
}

async function showPreview(form) {
  const body = new FormData(form);
  if (!body.get("table")?.trim() && !body.get("file")?.name) return form.querySelector("#preview").replaceChildren();
  body.set("preview", "");
  previewController = new AbortController();
  const { page } = (await fetchPage(form.action, { method: "post", body, signal: previewController.signal })) ?? {};
  if (page) patchElements(form.querySelectorAll("[data-previewed]"), page);
}

// Submit without leaving the page, which would lose a selected file if the form has errors.
async function submitInPlace(form) {
  cancelPreview();
  isSubmitting = true;
  const body = new FormData(form);
  const { response, page } = (await fetchPage(form.action, { method: "post", body, headers: { "Live-Parts-Only": "true" } })) ?? {};
  if (response?.redirected) {
    try {
      if (page.querySelector("#sign-in")) saveDraft(form, body);
    } finally {
      location.assign(response.url);
    }
    return;
  }
  isSubmitting = false;
  const alert = document.querySelector("#offline");
  alert.hidden = Boolean(page?.getElementById(form.id));
  if (!alert.hidden) {
    alert.textContent = page?.querySelector("#problem")?.textContent ?? "The server is not responding.";
    return alert.scrollIntoView();
  }
  patchElements([form], page);
  (form.querySelector("[aria-invalid]:enabled") ?? form.querySelector("[role=alert]"))?.focus();
  if (form.querySelector("#preview") && !form.querySelector("[data-previewed] [aria-invalid]")) schedulePreview(form);
}

function saveDraft(form, data) {
  const entries = [...data].filter(([, value]) => typeof value === "string");
  sessionStorage.setItem(DRAFT_KEY, JSON.stringify({ id: form.id, entries }));
}

// After signing in again, fill in the form that the ended session could not send.
function restoreDraft() {
  const draft = JSON.parse(sessionStorage.getItem(DRAFT_KEY));
  const form = draft && document.getElementById(draft.id);
  if (!form) return;
  sessionStorage.removeItem(DRAFT_KEY);
  const data = new URLSearchParams(draft.entries);
  for (const control of form.querySelectorAll("[name]:not(button, [type=file])")) {
    if (["checkbox", "radio"].includes(control.type)) control.checked = data.has(control.name, control.value);
    else if (data.has(control.name)) control.value = data.get(control.name);
    const details = control.closest("details");
    if (details && control.value) details.open = true;
  }
  if (form.querySelector("#preview")) schedulePreview(form);
}

document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-previewed] *, [name=source]")) schedulePreview(target.form);
});

document.addEventListener("change", ({ target }) => {
  showSelectedFields();
  if (target.form?.matches("[data-submit-on-change]")) target.form.requestSubmit();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) event.preventDefault();
  if (form.id === "sign-out") {
    for (const key of Object.keys(sessionStorage)) if (key.startsWith("sbr.")) sessionStorage.removeItem(key);
  }
  if (form.matches("[data-submit-in-place]")) {
    event.preventDefault();
    if (!isSubmitting) submitInPlace(form);
  }
});

document.addEventListener("pagepatch", showSelectedFields);

// On going back, the browser restores a form's choices after this script has run.
window.addEventListener("pageshow", () => {
  isSubmitting = false;
  restoreDraft();
  showSelectedFields();
});
