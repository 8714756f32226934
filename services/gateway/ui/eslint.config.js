import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["dist", "test-results"] },
  js.configs.recommended,
  typescript.configs.strict,
  {
    files: ["tests/*.mjs"],
    languageOptions: {
      globals: {
        process: "readonly",
        console: "readonly",
        document: "readonly",
        performance: "readonly",
        requestAnimationFrame: "readonly",
        URL: "readonly",
      },
    },
  },
  {
    files: ["src/**"],
    extends: [hooks.configs.flat.recommended],
    rules: {
      "@typescript-eslint/explicit-module-boundary-types": "error",
      // The React Compiler is not used.
      "react-hooks/incompatible-library": "off",
      "no-restricted-syntax": [
        "error",
        { selector: "JSXAttribute[name.name='dangerouslySetInnerHTML']", message: "Users' text must stay text." },
      ],
    },
  },
);
