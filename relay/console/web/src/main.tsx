// The console's entry point. `App` has the routes, `screens/` has what each of them shows, `ui/`
// has their shared components, `api/` talks to the relay, and `text/` words things for people.

import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';

import { queries } from './api/queries';
import { App } from './App';
import './styles/index.css';
import { applyTheme } from './ui/theme';

applyTheme();
const root = document.getElementById('console');
if (root) {
  createRoot(root).render(
    <QueryClientProvider client={queries}>
      <App />
    </QueryClientProvider>,
  );
}
