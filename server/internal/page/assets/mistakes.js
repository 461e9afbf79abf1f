// What a schema finds wrong is written for models, as in "at /days: got 0, want at least 1".
// This puts it in a person's words.

import { sentence } from "./format.js";

const types = { integer: "a whole number", number: "a number", string: "text", boolean: "true or false", array: "a list", object: "an object", null: "null" };

const rules = [
  [/^got \d+ (characters|items), want (.*)$/, (_, unit, bound) => `This must have ${bound} ${unit}`],
  [/^got .*, want (.*)$/, (_, want) => `This must be ${want.split(" or ").map((word) => types[word] ?? word).join(" or ")}`],
  [/^missing required property (.*)$/, (_, name) => `${name} is needed`],
  [/^unknown property (.*)$/, (_, name) => `There is no ${name} here`],
];

function reword(line) {
  const [, place, mistake] = line.match(/^(?:at \/(.*?): )?(.*)$/s);
  const [pattern, words] = rules.find(([pattern]) => pattern.test(mistake)) ?? [];
  const said = sentence(pattern ? mistake.replace(pattern, words) : mistake);
  return place ? `${place}: ${said}` : said;
}

export const inWords = (message) => message.split("\n").filter(Boolean).map(reword).join("\n");
