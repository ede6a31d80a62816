// Loaded before every Node script. Storm unpacks storm.js beside the script, which therefore
// requires './storm': where there is no such file, it gets ours.

const Module = require('module');

const resolve = Module._resolveFilename;
const ours = require.resolve('./storm.js');

Module._resolveFilename = function (request, ...rest) {
  try {
    return resolve.call(this, request, ...rest);
  } catch (error) {
    if (/^(\.\.?\/)*storm(\.js)?$/.test(request)) return ours;
    throw error;
  }
};
