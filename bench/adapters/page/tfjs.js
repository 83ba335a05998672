// TensorFlow.js as a peer, with its WebGL or its wasm backend.
import {fetchFile, loadScript, packageUrl, urlOf} from './files.js';
import {answerer, mapValues, readTensors, webglRenderer} from './protocol.js';

/** @import {GraphModel, LayersModel, NamedTensorMap, Tensor} from '@tensorflow/tfjs' */
/** @import {MathBackendWebGL} from '@tensorflow/tfjs-backend-webgl' */
/** @import {Answerer, Job, Request, TensorFiles} from './protocol.js' */

/**
 * @typedef {object} Computation
 * @property {() => Promise<NamedTensorMap> | NamedTensorMap} compute
 * @property {() => void} [dispose] Frees what `compute` needs, other than the inputs.
 */

// Adam's, as in Keras and fragflow. The WebGL backend's default is 1e-4.
const EPSILON = 1e-7;

/** @type {Map<string, GraphModel | LayersModel>} */
const models = new Map();

/**
 * @param {TensorFiles} files
 * @returns {Promise<NamedTensorMap>}
 */
function upload(files) {
  return readTensors(files, ({shape, values}) => tf.tensor(values, shape));
}

/**
 * @param {string[]} names
 * @param {Tensor | Tensor[]} tensors
 * @returns {NamedTensorMap}
 */
function named(names, tensors) {
  return Object.fromEntries([tensors].flat().map((tensor, index) => [names[index], tensor]));
}

/**
 * @param {string} path
 * @returns {Promise<GraphModel | LayersModel>}
 */
async function loadModel(path) {
  const {modelTopology} = JSON.parse(new TextDecoder().decode(await fetchFile(path)));
  return modelTopology.node ? tf.loadGraphModel(urlOf(path)) : tf.loadLayersModel(urlOf(path));
}

/**
 * @param {string} path
 * @param {NamedTensorMap} inputs
 * @returns {Promise<Computation>}
 */
async function inference(path, inputs) {
  const model = models.get(path) ?? await loadModel(path);
  models.set(path, model);
  if (model instanceof tf.LayersModel) {
    const ordered = model.inputNames.map((name) => inputs[name]);
    return {compute: () => named(model.outputNames, model.predictOnBatch(ordered))};
  }
  // The protocol names outputs after their nodes, whereas `outputNodes` has the aliases of the model's signature.
  const signature = /** @type {{outputs?: Record<string, {name: string}>} | undefined} */ (model.modelSignature);
  const names = Object.values(signature?.outputs ?? model.outputs).map(({name}) => name.replace(/:0$/, ''));
  return {compute: () => named(names, model.execute(inputs, names))};
}

/**
 * Training changes the weights, so each request loads the model anew.
 * @param {Request} request
 * @param {NamedTensorMap} inputs
 * @returns {Promise<Computation>}
 */
async function training({model: path, targets = {}, train}, inputs) {
  if (train?.optimizer !== 'adam') throw new Error(`the optimizer is ${train?.optimizer}, expected adam`);
  const model = await tf.loadLayersModel(urlOf(path));
  const labels = await upload(targets);
  const optimizer = tf.train.adam(train.learningRate, undefined, undefined, EPSILON);
  model.compile({loss: train.loss, optimizer});
  return {
    async compute() {
      const losses = [];
      while (losses.length < train.steps) {
        losses.push(Number(await model.trainOnBatch(Object.values(inputs), Object.values(labels))));
      }
      return {loss: tf.tensor1d(losses)};
    },
    dispose() {
      tf.dispose(labels);
      optimizer.dispose();
      model.dispose();
    },
  };
}

/**
 * @param {Request} request
 * @param {NamedTensorMap} inputs
 * @returns {Promise<Computation>}
 */
async function computation(request, inputs) {
  const {kernel, attrs, model, train} = request;
  if (kernel) return {compute: () => named(['0'], tf.engine().runKernel(kernel, inputs, attrs))};
  return train ? training(request, inputs) : inference(model, inputs);
}

/**
 * WebGL's `finish` does not wait in Chromium, and `dataSync` would add the download to the time. Reading one texel of
 * each output waits for the draws, and costs next to nothing.
 * @param {NamedTensorMap} outputs
 */
function waitForWebGL(outputs) {
  const {gpgpu: {gl, framebuffer}, texData} = /** @type {MathBackendWebGL} */ (tf.backend());
  for (const {dataId} of Object.values(outputs)) {
    const {texture} = texData.get(dataId);
    if (!texture) continue;  // The values are on the host already.
    gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer);
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, texture.texture, 0);
    gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.FLOAT, new Float32Array(4));
  }
}

/**
 * @param {Request} request
 * @returns {Promise<Job>}
 */
async function prepare(request) {
  const inputs = await upload(request.inputs);
  const {compute, dispose} = await computation(request, inputs);
  /** @type {NamedTensorMap} */
  let results = {};
  return {
    async run() {
      tf.dispose(results);
      results = await compute();
      if (tf.getBackend() === 'webgl') waitForWebGL(results);
    },
    outputs() {
      return mapValues(results, (tensor) => ({shape: tensor.shape, values: Float32Array.from(tensor.dataSync())}));
    },
    dispose() {
      tf.dispose([inputs, results]);
      dispose?.();
    },
  };
}

/**
 * @param {string} backend webgl or wasm.
 * @returns {Promise<Answerer>}
 */
export async function start(backend) {
  await loadScript('@tensorflow/tfjs/dist/tf.min.js');
  if (backend === 'wasm') {
    await loadScript('@tensorflow/tfjs-backend-wasm/dist/tf-backend-wasm.min.js');
    tf.wasm.setWasmPaths(packageUrl('@tensorflow/tfjs-backend-wasm/dist/'));
    // The backend takes at most half of the cores that the browser reports. It should have all, as llvmpipe does.
    const cores = navigator.hardwareConcurrency;
    Object.defineProperty(navigator, 'hardwareConcurrency', {value: 2 * cores});
    tf.wasm.setThreadsCount(cores);
  } else {
    tf.env().set('SOFTWARE_WEBGL_ENABLED', true);
  }
  if (!await tf.setBackend(backend)) throw new Error(`the ${backend} backend did not start`);
  const device = backend === 'wasm' ? `${tf.wasm.getThreadsCount()} threads` : webglRenderer();
  return answerer(`${tf.version_core}, on ${device}`, prepare);
}
