// ONNX Runtime's WebGL backend as a peer. It keeps no input or output on the device, so a timed run includes their
// upload and download.
import {fetchFile, loadScript} from './files.js';
import {answerer, mapValues, readTensors, webglRenderer} from './protocol.js';

/** @import {InferenceSession} from 'onnxruntime-web' */
/** @import {Answerer, Job, Request} from './protocol.js' */

/** @type {Map<string, InferenceSession>} */
const sessions = new Map();

/**
 * @param {Request} request
 * @returns {Promise<Job>}
 */
async function prepare({model, inputs, packedTextures = false}) {
  ort.env.webgl.pack = packedTextures;
  const session =
      sessions.get(model) ?? await ort.InferenceSession.create(await fetchFile(model), {executionProviders: ['webgl']});
  sessions.set(model, session);
  const feeds = await readTensors(inputs, ({shape, values}) => new ort.Tensor(values, shape));
  /** @type {InferenceSession.ReturnType} */
  let results = {};
  return {
    async run() {
      results = await session.run(feeds);
    },
    outputs() {
      return mapValues(results, ({dims, data}) => ({shape: [...dims], values: /** @type {Float32Array} */ (data)}));
    },
  };
}

/** @returns {Promise<Answerer>} */
export async function start() {
  await loadScript('onnxruntime-web/dist/ort.webgl.min.js');
  return answerer(`${ort.env.versions.web}, on ${webglRenderer()}`, prepare);
}
