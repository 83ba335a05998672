// What the packages' bundles for browsers define.
declare const tf: typeof import('@tensorflow/tfjs') & {wasm: typeof import('@tensorflow/tfjs-backend-wasm')};
declare const ort: typeof import('onnxruntime-web');
