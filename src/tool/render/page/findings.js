// Findings, each with a link to its evidence.
import { html } from "./dom.js";
import { namedText } from "./units.js";

/** @import { Finding } from "./data.js" */

/** For each kind of code, the ids of what may show it. The first that the page has counts. @type {[RegExp, string[]][]} */
const EVIDENCE = [
  [/^(latency-spike|slow-sampler|graph-rebuilds)$/, ["token-figures", "spans"]],
  [/^(queued|stalled|cache-miss|speculation-loss|prompt-truncated|model-reloaded)$/, ["requests"]],
  [/^slow-build$/, ["roofline", "ops"]],
  [/^(cpu-fallback|eval-callback|missed-nodes|untimed-backend)$/, ["ops"]],
  [/^(barrier-wait|oversubscribed)$/, ["threads", "system"]],
  [/^(throttled|cold-load|paging|memory-growth)$/, ["system"]],
  [/^(gpu-idle|gpu-throttled|kernels-missing|never-completed)$/, ["kernels", "devices"]],
  [/^(dispatch-rejected|double-free|device-leak|unsupported|gpu-)/, ["devices"]],
  [/^(short-transfer|abandoned-io)$/, ["io"]],
  [/^(own-allocator|no-symbols)$/, ["heap"]],
  [/^unfinished-spans$/, ["spans"]],
  [/^weight-differs$/, ["table-weights", "figures"]],
  [/^(tokens-part|tokens-differ)$/, ["table-logits", "table-explanation", "figures"]],
  [/^(divergence|expert-flip|regression|inconclusive)$/, ["figures", "results"]],
  [/nan|inf|f16|overflow/, ["tensors", "figures", "token-figures"]],
  [/failed|missing|budget|unavailable|incomplete|-(cut|empty|corrupt)$/, ["table-workloads"]],
];

/** @param {Finding} finding */
function evidenceLink({ code, evidence }) {
  const named = EVIDENCE.find(([pattern]) => pattern.test(code))?.[1] ?? [];
  const ids = [...named, ...(typeof evidence.token === "number" ? ["token-figures"] : []), "facts"];
  const target = ids.map((id) => document.getElementById(id)).find(Boolean);
  if (!target) return null;
  const link = html("a", { href: `#${target.id}` }, "See the evidence");
  link.addEventListener("click", () => {
    for (const table of target.querySelectorAll("details")) table.open = true;
    if (typeof evidence.token === "number")
      target.dispatchEvent(new CustomEvent("choosetoken", { detail: evidence.token }));
  });
  return link;
}

/** Call it once the rest of the page is there. @param {Finding} finding @param {boolean} isLinked */
export function findingCard(finding, isLinked) {
  const figures = Object.entries(finding.evidence)
    .filter(([, value]) => value !== null && String(value).length <= 32)
    .slice(0, 6)
    .map(([name, value]) =>
      html(
        "span",
        {},
        `${name.replace(/_(ns|bytes)$/, "").replaceAll("_", " ")} `,
        html("b", {}, namedText(name === "ns" ? "_ns" : name, value)),
      ),
    );
  return html(
    "article",
    { class: `finding ${finding.severity}` },
    html("h3", {}, html("span", { class: "severity" }, finding.severity), finding.code),
    html("p", {}, finding.message),
    finding.hint && html("p", { class: "dim" }, finding.hint),
    isLinked && html("p", { class: "evidence" }, evidenceLink(finding), ...figures),
  );
}
