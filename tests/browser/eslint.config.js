import js from "@eslint/js";

// The type checker knows the globals, and so finds undefined names.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
