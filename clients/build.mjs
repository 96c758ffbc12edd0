// Bundles our sources with the libraries of package.json.
//
//   node build.mjs panel FILE    the panel, as one HTML file
//   node build.mjs vscode        the extension's vscode/dist

import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const here = fileURLToPath(new URL(".", import.meta.url));

async function bundle(entry, options = {}) {
  const { outputFiles, metafile } = await build({
    entryPoints: [entry],
    absWorkingDir: here,
    bundle: true,
    minify: true,
    lineLimit: 500,
    legalComments: "none",
    target: "es2022",
    metafile: true,
    write: false,
    ...options,
  });
  return { text: outputFiles[0].text, notices: await notices(metafile) };
}

/** The licences of the libraries that went into a bundle ask for their text to go with it. */
async function notices({ outputs }) {
  const used = Object.entries(Object.values(outputs)[0].inputs)
    .filter(([, { bytesInOutput }]) => bytesInOutput)
    .flatMap(([path]) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
  const texts = [...new Set(used)].sort().map(async (folder) => {
    const name = (await readdir(join(here, folder))).find((one) => /^licen[cs]e/i.test(one));
    if (!name) throw new Error(`${folder} has no licence file.`);
    const text = await readFile(join(here, folder, name), "utf8");
    return `${folder.split("node_modules/").at(-1)}\n\n${text.trim()}\n`;
  });
  return (await Promise.all(texts)).join("\n");
}

async function panel() {
  const script = await bundle("panel/src/main.tsx");
  const style = await bundle("panel/styles/panel.css");
  // In a script, these would end the element early. They occur only in strings and patterns.
  const code = script.text.replace(/<(?=!--|\/?script|\/?style)/gi, "\\x3c");
  const page = await readFile(join(here, "panel/page.html"), "utf8");
  const whole = page
    .replace("<style></style>", () => `<style>${style.text}</style>`)
    .replace("<script></script>", () => `<script>${code}</script>`);
  return `${whole}<!--\n${script.notices.replaceAll("--", "==")}-->\n`;
}

async function vscode() {
  const dist = join(here, "vscode/dist");
  const { text, notices } = await bundle("vscode/src/extension.ts", {
    platform: "node",
    external: ["vscode", "bufferutil", "utf-8-validate"],
  });
  await mkdir(dist, { recursive: true });
  await writeFile(join(dist, "extension.js"), text);
  await writeFile(join(dist, "notices.txt"), notices);
  await writeFile(join(dist, "panel.html"), await panel());
}

const [what, file] = process.argv.slice(2);
if (what === "panel" && file) await writeFile(file, await panel());
else if (what === "vscode") await vscode();
else throw new Error("Usage: node build.mjs panel FILE | node build.mjs vscode");
