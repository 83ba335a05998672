import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  {rules: {'eqeqeq': 'error', 'max-len': ['error', 120], 'no-var': 'error', 'prefer-const': 'error', 'semi': 'error'}},
  {files: ['*.js'], languageOptions: {globals: globals.node}},
  {files: ['page/*.js'], languageOptions: {globals: {...globals.browser, ort: 'readonly', tf: 'readonly'}}},
];
