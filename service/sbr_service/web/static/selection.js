// Keeps the selected rows of a form marked `data-selection` across pages and filters, in this tab.

const selectionForm = document.querySelector("form[data-selection]");
const SELECTION_KEY = `sbr.selection.${selectionForm?.dataset.selection}`;

// The selection maps each id to its field name, `job` or `sweep`.
const loadSelection = () => new Map(JSON.parse(sessionStorage.getItem(SELECTION_KEY)));
const listRowCheckboxes = () => [...selectionForm.querySelectorAll("tbody .row-selector input")];
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function saveSelection(selection) {
  sessionStorage.setItem(SELECTION_KEY, JSON.stringify([...selection]));
  showSelection();
}

function listOtherPageEntries(selection) {
  const displayedIds = new Set(listRowCheckboxes().map((checkbox) => checkbox.value));
  return [...selection].filter(([id]) => !displayedIds.has(id));
}

function describeSelection(selection) {
  const { job = [], sweep = [] } = Object.groupBy(selection.values(), (name) => name);
  const parts = [job.length && formatCount(job.length, "job"), sweep.length && formatCount(sweep.length, "whole sweep")];
  const otherPageCount = listOtherPageEntries(selection).length;
  return parts.filter(Boolean).join(" and ") + (otherPageCount ? ` (${otherPageCount} not on this page)` : "");
}

function showSelection() {
  const selection = loadSelection();
  const checkboxes = listRowCheckboxes();
  for (const checkbox of checkboxes) checkbox.checked = selection.has(checkbox.value);
  selectionForm.querySelector("[data-select-page]").checked = checkboxes.every((checkbox) => checkbox.checked);
  selectionForm.querySelector("output").value = selection.size ? `Selected: ${describeSelection(selection)}` : "";
  selectionForm.querySelector("[type=reset]").hidden = !selection.size;
  for (const button of selectionForm.querySelectorAll("button")) button.disabled = !selection.size;
}

function updateSelection({ target }) {
  const selection = loadSelection();
  for (const { name, value } of target.matches("[data-select-page]") ? listRowCheckboxes() : [target]) {
    if (target.checked) selection.set(value, name);
    else selection.delete(value);
  }
  saveSelection(selection);
}

async function submitSelection(event) {
  const { verb } = event.submitter.dataset;
  if (!verb) return;
  event.preventDefault();
  if (!confirm(`${verb} ${describeSelection(loadSelection())}?`)) return;
  const body = new URLSearchParams(new FormData(selectionForm));
  const { response, page } = (await fetchPage(event.submitter.formAction, { method: "post", body })) ?? {};
  document.querySelector("#offline").hidden = Boolean(response?.ok);
  if (!response?.ok) return scrollTo(0, 0);
  // If the session has ended, nothing was done, and the selection is needed after signing in.
  if (!page.querySelector("#sign-in")) saveSelection(new Map());
  location.reload();
}

if (selectionForm) {
  selectionForm.addEventListener("change", updateSelection);
  selectionForm.addEventListener("submit", submitSelection);
  selectionForm.addEventListener("reset", () => saveSelection(new Map()));
  selectionForm.addEventListener("formdata", ({ formData }) => {
    for (const [id, name] of listOtherPageEntries(loadSelection())) formData.append(name, id);
  });
  document.addEventListener("pagepatch", showSelection);
  window.addEventListener("pageshow", showSelection);
  showSelection();
}
