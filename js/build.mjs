// Bundles the page's code into the Python package. With --check, fails if that bundle is stale.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const outdir = "../nlwidgets/widget/static";
const { outputFiles } = await build({
  entryPoints: ["src/page.ts", "src/page.css"],
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  outdir,
  write: false,
});

for (const { path, text } of outputFiles) {
  if (!process.argv.includes("--check")) {
    mkdirSync(outdir, { recursive: true });
    writeFileSync(path, text);
  } else if (!existsSync(path) || readFileSync(path, "utf8") !== text) {
    console.error(`${path} is stale. Run \`npm run build\` in js/ and commit the result.`);
    process.exitCode = 1;
  }
}
