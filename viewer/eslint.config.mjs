import typescript from "typescript-eslint";

export default [
  ...typescript.configs.strictTypeChecked,
  {
    languageOptions: {parserOptions: {projectService: true}},
    rules: {"@typescript-eslint/restrict-template-expressions": ["error", {allowNumber: true}]},
  },
];
