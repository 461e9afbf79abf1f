// The files share one browser, so they run in one process.

import "./approvals.test.js";
import "./truth.test.js";
import "./work.test.js";
