import {
  Accordion,
  AccordionDetails,
  AccordionSummary,
  Alert,
  Autocomplete,
  Box,
  Button,
  Checkbox,
  Dialog,
  DialogActions,
  DialogContent,
  DialogTitle,
  FormControlLabel,
  IconButton,
  Link,
  Menu,
  MenuItem,
  Pagination,
  Radio,
  RadioGroup,
  Slider,
  Switch,
  Tab,
  Table,
  TableBody,
  TableCell,
  TableRow,
  Tabs,
  TextField,
  Typography,
} from '@mui/material';
import { useState } from 'react';
import { createRoot } from 'react-dom/client';

import { post, valuesOf } from './post.js';

function NewMember() {
  const submit = async (event) => {
    event.preventDefault();
    post(await valuesOf(event.target));
  };
  return (
    <Box
      component="form"
      onSubmit={submit}
      sx={{ display: 'grid', gridTemplateColumns: '1fr 1fr 1fr', gap: 2, mt: 2 }}
    >
      <TextField name="name" label="Full name" helperText="As in the passport" />
      <TextField
        name="starts"
        label="Starts on"
        type="date"
        slotProps={{ inputLabel: { shrink: true } }}
      />
      <TextField name="role" label="Role" select defaultValue="">
        {['Editor in chief', 'Editor', 'Reader'].map((role) => (
          <MenuItem key={role} value={role}>
            {role}
          </MenuItem>
        ))}
      </TextField>
      <Autocomplete
        options={['Yorktown', 'New York', 'York', 'Oslo']}
        renderInput={(props) => <TextField {...props} name="city" label="City" />}
      />
      <TextField name="about" label="About" multiline minRows={2} />
      <RadioGroup name="hours" defaultValue="full" aria-label="Hours" row>
        <FormControlLabel value="full" control={<Radio />} label="Full time" />
        <FormControlLabel value="part" control={<Radio />} label="Part time" />
      </RadioGroup>
      <FormControlLabel control={<Switch name="remote" />} label="Works remotely" />
      <FormControlLabel
        control={<Checkbox name="welcome" defaultChecked />}
        label="Send a welcome"
      />
      <Slider name="level" aria-label="Level" defaultValue={3} max={5} />
      <Button component="label">
        Upload a contract
        <input
          name="contract"
          type="file"
          style={{ clipPath: 'inset(50%)', position: 'absolute', width: 1, height: 1 }}
        />
      </Button>
      <Button disabled>Import</Button>
      <Button type="submit" variant="contained">
        Add member
      </Button>
    </Box>
  );
}

function Members() {
  const [member, setMember] = useState();
  const [anchor, setAnchor] = useState(null);
  const [asking, setAsking] = useState(false);
  const openMenu = (name) => (event) => {
    setMember(name);
    setAnchor(event.currentTarget);
  };
  const ask = () => {
    setAnchor(null);
    setAsking(true);
  };
  const remove = async (event) => {
    event.preventDefault();
    setAsking(false);
    post({ removed: member, ...(await valuesOf(event.target)) });
  };
  return (
    <>
      <Table>
        <TableBody>
          {['Ann', 'Bo', 'Cy'].map((name) => (
            <TableRow key={name}>
              <TableCell>
                <Link href={`#${name}`}>{name}</Link>
              </TableCell>
              <TableCell>
                <IconButton aria-label="Actions" onClick={openMenu(name)}>
                  ⋮
                </IconButton>
              </TableCell>
            </TableRow>
          ))}
        </TableBody>
      </Table>
      <Pagination count={3} />
      <Accordion>
        <AccordionSummary>Former members</AccordionSummary>
        <AccordionDetails>
          Dee left in May. <Link href="#dee">Her page</Link>
        </AccordionDetails>
      </Accordion>
      <Button onClick={() => post({ pressed: 'the button behind the dialog' })}>Confirm</Button>
      <Menu open={anchor !== null} anchorEl={anchor} onClose={() => setAnchor(null)}>
        <MenuItem disabled>Promote</MenuItem>
        <MenuItem onClick={ask}>Remove</MenuItem>
      </Menu>
      <Dialog open={asking} keepMounted>
        <form onSubmit={remove}>
          <DialogTitle>Remove this member?</DialogTitle>
          <DialogContent>
            <TextField name="reason" label="Reason" margin="dense" />
          </DialogContent>
          <DialogActions>
            <Button onClick={() => setAsking(false)}>Cancel</Button>
            <Button type="submit">Confirm</Button>
          </DialogActions>
        </form>
      </Dialog>
    </>
  );
}

function Team() {
  const [tab, setTab] = useState(0);
  return (
    <main>
      <Typography variant="h4" component="h1">
        The team
      </Typography>
      <Alert severity="info">Two seats are left.</Alert>
      <Tabs value={tab} onChange={(_, chosen) => setTab(chosen)}>
        <Tab label="New member" />
        <Tab label="Members" />
      </Tabs>
      <div hidden={tab !== 0}>
        <NewMember />
      </div>
      <div hidden={tab !== 1}>
        <Members />
      </div>
    </main>
  );
}

createRoot(document.querySelector('#root')).render(<Team />);
