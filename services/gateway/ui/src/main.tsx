import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { App } from "./App";
import { BASE } from "./base";
import { restoreTheme } from "./components/ThemeSwitch";
import "./styles/base.css";
import "./styles/components.css";
import "./styles/fleet.css";

restoreTheme();
const root = document.getElementById("root");
if (root) {
  createRoot(root).render(
    <StrictMode>
      <Router base={BASE}>
        <App />
      </Router>
    </StrictMode>,
  );
}
